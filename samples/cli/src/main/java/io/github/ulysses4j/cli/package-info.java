/**
 * The {@code ulysses} command, written against the library's public API alone. Start at {@code
 * Main}, which picks a subcommand.
 *
 * <p>Each subcommand has a package, except that {@code generate} and {@code eval} share {@code
 * infer}. They all use {@code ranks} to start their ranks, and {@code console} for options, output
 * and errors.
 */
@NullMarked
package io.github.ulysses4j.cli;

import org.jspecify.annotations.NullMarked;
