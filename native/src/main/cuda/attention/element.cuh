// Loads and stores elements whose type is known only at run time. The branch on the type is cheap
// enough for kernels that are limited by memory bandwidth.
#pragma once

#include "ptx.cuh"

namespace ulysses4j {

// CudaRowOps.codeOf in Java returns these codes.
enum class Element : int { kF32, kBf16, kF16, kInt8 };

__device__ inline float load(const char* row, int d, Element type) {
  if (type == Element::kF32) return reinterpret_cast<const float*>(row)[d];
  if (type == Element::kBf16) return __bfloat162float(reinterpret_cast<const bf16*>(row)[d]);
  if (type == Element::kF16) return __half2float(reinterpret_cast<const f16*>(row)[d]);
  return reinterpret_cast<const int8_t*>(row)[d];
}

// `type` must be a floating-point type.
__device__ inline void store(char* row, int d, Element type, float value) {
  if (type == Element::kF32) {
    reinterpret_cast<float*>(row)[d] = value;
  } else if (type == Element::kBf16) {
    reinterpret_cast<bf16*>(row)[d] = __float2bfloat16_rn(value);
  } else {
    reinterpret_cast<f16*>(row)[d] = __float2half_rn(value);
  }
}

}  // namespace ulysses4j
