/**
 * Matrix products (GEMM) on cuBLAS. Start with {@link Cublas}. Matrices are column-major, as in
 * BLAS.
 */
@NullMarked
package io.github.ulysses4j.bindings.cublas;

import org.jspecify.annotations.NullMarked;
