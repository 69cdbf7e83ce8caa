/**
 * Attention on one GPU. {@link Dispatch} picks a {@link Family} of kernels for each call, and
 * {@link CudaKernel} describes the call to it in {@link Params} and {@link Tables}. The kernels are
 * in the module {@code native}.
 */
@NullMarked
package io.github.ulysses4j.attention.cuda;

import org.jspecify.annotations.NullMarked;
