/**
 * The GPU check, which {@code samples/gpu-check/pack} puts in a bundle with the tests.
 *
 * <p>{@code Check} is the whole run: a {@code Survey} of the machine, the suites and the timings
 * within the {@code Budget}, and the {@code Report}. This process never touches a GPU.
 */
@NullMarked
package io.github.ulysses4j.gpucheck;

import org.jspecify.annotations.NullMarked;
