/**
 * Attention on one GPU. {@link KernelDispatcher} picks a {@link KernelFamily} of kernels for each call, and
 * {@link CudaKernel} describes the call to it in {@link AttentionParams} and {@link OptionArrays}. The kernels are
 * in the module {@code native}.
 */
@NullMarked
package io.github.ulysses4j.attention.cuda;

import org.jspecify.annotations.NullMarked;
