/** Shared with the sibling modules only. Nothing here is API. */
@NullMarked
package io.github.ulysses4j.memory.internal;

import org.jspecify.annotations.NullMarked;
