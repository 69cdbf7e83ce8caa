package io.github.ulysses4j.bindings.cublas;

import io.github.ulysses4j.bindings.cublas.raw.cublas_h;

/** The element types of a matrix product. */
public enum CublasType {
  /** IEEE single precision. */
  F32(4),
  /** IEEE half precision. */
  F16(2),
  /** bfloat16, which needs compute capability 8.0. */
  BF16(2);

  final int bytes;

  CublasType(int bytes) {
    this.bytes = bytes;
  }

  /** Looks up the {@code cudaDataType} late, so that loading this enum needs no native access. */
  int code() {
    return switch (this) {
      case F32 -> cublas_h.CUDA_R_32F();
      case F16 -> cublas_h.CUDA_R_16F();
      case BF16 -> cublas_h.CUDA_R_16BF();
    };
  }
}
