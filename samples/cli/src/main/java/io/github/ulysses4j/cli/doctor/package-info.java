/** {@code doctor}: what this machine offers, and what it lacks. */
@NullMarked
package io.github.ulysses4j.cli.doctor;

import org.jspecify.annotations.NullMarked;
