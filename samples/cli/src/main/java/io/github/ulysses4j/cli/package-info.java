/**
 * The {@code ulysses} command, written against the library's public API alone.
 *
 * <p>Each command has a package. All of them build on {@code ranks}, and that on {@code console}.
 */
@NullMarked
package io.github.ulysses4j.cli;

import org.jspecify.annotations.NullMarked;
