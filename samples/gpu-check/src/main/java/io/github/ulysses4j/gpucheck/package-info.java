/**
 * The GPU check, which {@code samples/gpu-check/pack} puts in a bundle with the tests.
 *
 * <p>Start with {@link CheckRunner}, which runs a {@link MachineSurvey} of the machine, the steps
 * and the timings within a {@link TimeBudget}, and fills in a {@link CheckReport}. Only child
 * processes touch a GPU.
 */
@NullMarked
package io.github.ulysses4j.gpucheck;

import org.jspecify.annotations.NullMarked;
