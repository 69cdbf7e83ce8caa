// Loads and stores single elements whose type is known only at run time. To read or write whole
// rows, use vectors.cuh.
#pragma once

#include "../vectors.cuh"
#include "ptx.cuh"

namespace ulysses4j {

__device__ inline float load(const char* row, int d, Element type) {
  if (type == Element::kInt8) return reinterpret_cast<const int8_t*>(row)[d];
  return vectors::Floats(row, type).get(d);
}

// `type` must be a floating-point type.
__device__ inline void store(char* row, int d, Element type, float value) {
  vectors::Floats(row, type).store<1>(d, {value});
}

}  // namespace ulysses4j
