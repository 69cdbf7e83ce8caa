package io.github.ulysses4j.bindings.cublas;

import io.github.ulysses4j.bindings.cublas.raw.cublas_h;

/** The element types of a matrix product. */
public enum CublasType {
  /** IEEE single precision. */
  F32(cublas_h.CUDA_R_32F(), 4),
  /** IEEE half precision. */
  F16(cublas_h.CUDA_R_16F(), 2),
  /** bfloat16, which needs compute capability 8.0. */
  BF16(cublas_h.CUDA_R_16BF(), 2);

  final int code;
  final int bytes;

  CublasType(int code, int bytes) {
    this.code = code;
    this.bytes = bytes;
  }
}
