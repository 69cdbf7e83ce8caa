/**
 * {@code ulysses attend}: one forward and backward pass of attention. {@code AttendCommand} turns
 * the options into an {@code AttentionJob}, whose inputs come from a file ({@code FileJobReader},
 * with {@code OptionTensors} and {@code MaskTensors}) or from {@code RandomInputs}. {@code
 * AttendRun} checks that the job fits in memory and gathers the ranks' results. {@code
 * AttendPasses} runs the passes: read it first to see the library in use. {@code SampledCheck}
 * compares results with float64, for {@code compare} and {@code doctor} too.
 */
@NullMarked
package io.github.ulysses4j.cli.attend;

import org.jspecify.annotations.NullMarked;
