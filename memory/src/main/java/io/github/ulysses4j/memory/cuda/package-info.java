/**
 * Operations on a GPU's tensors. {@link CudaElementwise} chooses how each copy, cast, fill or add
 * runs, {@link ViewPairLauncher} launches the {@link ElementwiseKernels} for it, and {@link
 * CudaMatmul} calls cuBLAS. A GPU's streams and allocators are in the parent package, with the
 * pool.
 */
@NullMarked
package io.github.ulysses4j.memory.cuda;

import org.jspecify.annotations.NullMarked;
