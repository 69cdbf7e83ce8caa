// Elements whose type is known only at run time, for kernels that memory bounds.
#pragma once

#include "ptx.cuh"

namespace ulysses4j {

// CudaRowOps.java gives these codes.
enum class Element : int { kF32, kBf16, kF16, kInt8 };

__device__ inline float load(const char* row, int d, Element type) {
  if (type == Element::kF32) return reinterpret_cast<const float*>(row)[d];
  if (type == Element::kBf16) return __bfloat162float(reinterpret_cast<const bf16*>(row)[d]);
  if (type == Element::kF16) return __half2float(reinterpret_cast<const f16*>(row)[d]);
  return reinterpret_cast<const int8_t*>(row)[d];
}

// For the floating-point types.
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
