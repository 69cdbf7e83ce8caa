/**
 * Matrix products (GEMM) on cuBLAS. Start with {@link Cublas}. Matrices are column-major, as in
 * BLAS.
 *
 * <p>The generated package {@code cublas.raw} follows NVIDIA's {@code cublas_v2.h}, and is outside
 * the promise of a stable API.
 */
@NullMarked
package io.github.ulysses4j.bindings.cublas;

import org.jspecify.annotations.NullMarked;
