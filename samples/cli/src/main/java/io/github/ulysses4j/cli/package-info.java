/**
 * The {@code ulysses} command, written against the library's public API alone.
 *
 * <p>{@code Main} maps outcomes to exit statuses. {@code AttendCommand} turns its options into a
 * {@code Job}, on a file ({@code FileJob}) or on {@code RandomInputs}. {@code AttendRun} checks
 * that the job fits and starts the ranks, and {@code RankRun} is what each of them does: read that
 * one to see the library in use.
 */
@NullMarked
package io.github.ulysses4j.cli;

import org.jspecify.annotations.NullMarked;
