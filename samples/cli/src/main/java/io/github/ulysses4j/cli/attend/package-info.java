/**
 * {@code attend}. On each rank, {@code AttendCommand} turns its options into a {@code Job}, on a
 * file ({@code FileJob}) or on {@code RandomInputs}. {@code AttendRun} checks that the job fits and
 * pools the results, and {@code RankRun} runs the passes: read that one to see the library in use.
 */
@NullMarked
package io.github.ulysses4j.cli.attend;

import org.jspecify.annotations.NullMarked;
