/**
 * The CPU back end. {@link CpuMatmul} runs on the micro-kernels of {@link GemmKernels}, and {@link
 * CpuGemv} on the {@link GemvKernels}; attention uses both sets too. Each has a scalar and a Vector
 * API version, and {@link VectorWarmup} chooses between them. {@link CpuElementwise} copies, casts
 * and adds. {@link ParallelLoop} spreads work over the {@link SharedThreadPool}.
 */
@NullMarked
package io.github.ulysses4j.memory.cpu;

import org.jspecify.annotations.NullMarked;
