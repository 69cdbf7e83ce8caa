/**
 * The GPU check, which {@code samples/gpu-check/pack} puts in a bundle with the tests.
 *
 * <p>{@code Check} is the whole run: a {@code Survey} of the machine, each {@code Suite} within the
 * {@code Budget}, the {@code Timings}, and the {@code Report}. This process never touches a GPU.
 * {@code Children} starts the ones that do, so that their hangs and crashes become results.
 */
@NullMarked
package io.github.ulysses4j.gpucheck;

import org.jspecify.annotations.NullMarked;
