/**
 * Attention on one GPU: the host code that launches the kernels of the module {@code native}.
 *
 * <p>Start with {@link CudaKernel}. For each call, {@link KernelDispatcher} picks a {@link
 * KernelFamily}, which must pass a {@link KernelSelfTest} before its first use. {@link
 * AttentionParams} and {@link OptionArrays} describe the call to the kernel, and {@link
 * LaunchShape} gives its tile shape and block size. {@link CudaDecoder} runs flash-decoding over a
 * KV cache, or over the K and V of a call that {@link ContiguousDecoding} chooses, and {@link
 * CudaRowOps} the small kernels that work row by row.
 */
@NullMarked
package io.github.ulysses4j.attention.cuda;

import org.jspecify.annotations.NullMarked;
