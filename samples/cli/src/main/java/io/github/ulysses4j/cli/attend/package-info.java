/**
 * {@code attend}. On each rank, {@code AttendCommand} turns its options into a {@code AttentionJob}, on a
 * file ({@code FileJobReader}) or on {@code RandomInputs}. {@code AttendRun} checks that the job fits and
 * pools the results, and {@code AttendPasses} runs the passes: read that one to see the library in use.
 */
@NullMarked
package io.github.ulysses4j.cli.attend;

import org.jspecify.annotations.NullMarked;
