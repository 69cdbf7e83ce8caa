/** {@code plan}: the planner's options, and its answer as text or JSON. */
@NullMarked
package io.github.ulysses4j.cli.plan;

import org.jspecify.annotations.NullMarked;
