// Loads and stores of any element type. They give the values of ElementAccess.java: floats round
// once to nearest even, and integers truncate and saturate.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "../vectors.cuh"
#include "views.cuh"

namespace ulysses4j {

template <typename T>
__device__ __forceinline__ T& at(char* address) {
  return *reinterpret_cast<T*>(address);
}

template <typename T>
__device__ __forceinline__ T at(const char* address) {
  return *reinterpret_cast<const T*>(address);
}

__device__ inline bool is_float(Type type) { return type <= Type::kF64; }

__device__ inline double load_float(const char* address, Type type) {
  switch (type) {
    case Type::kF32:
      return at<float>(address);
    case Type::kBf16:
      return __bfloat162float(at<__nv_bfloat16>(address));
    case Type::kF16:
      return __half2float(at<__half>(address));
    default:
      return at<double>(address);
  }
}

__device__ inline int64_t load_integer(const char* address, Type type) {
  switch (type) {
    case Type::kI32:
      return at<int32_t>(address);
    case Type::kI64:
      return at<int64_t>(address);
    case Type::kU8:
      return at<uint8_t>(address);
    default:
      return at<uint8_t>(address) != 0;
  }
}

__device__ inline int64_t clamp(int64_t value, int64_t low, int64_t high) {
  return value < low ? low : value > high ? high : value;
}

__device__ inline void store(char* address, Type type, long long value) {
  switch (type) {
    case Type::kF32:
      at<float>(address) = __ll2float_rn(value);
      break;
    case Type::kBf16:
      at<__nv_bfloat16>(address) = __ll2bfloat16_rn(value);
      break;
    case Type::kF16:
      at<__half>(address) = __ll2half_rn(value);
      break;
    case Type::kF64:
      at<double>(address) = __ll2double_rn(value);
      break;
    case Type::kI32:
      at<int32_t>(address) = clamp(value, INT32_MIN, INT32_MAX);
      break;
    case Type::kI64:
      at<int64_t>(address) = value;
      break;
    case Type::kU8:
      at<uint8_t>(address) = clamp(value, 0, UINT8_MAX);
      break;
    case Type::kBool:
      at<uint8_t>(address) = value != 0;
      break;
  }
}

__device__ inline void store(char* address, Type type, double value) {
  switch (type) {
    case Type::kF32:
      at<float>(address) = __double2float_rn(value);
      break;
    case Type::kBf16:
      at<__nv_bfloat16>(address) = __double2bfloat16(value);
      break;
    case Type::kF16:
      at<__half>(address) = __double2half(value);
      break;
    case Type::kF64:
      at<double>(address) = value;
      break;
    case Type::kBool:
      at<uint8_t>(address) = value != 0;
      break;
    default:
      // The hardware would turn a NaN into the smallest integer, but Java gives 0.
      store(address, type, isnan(value) ? 0 : __double2ll_rz(value));
  }
}

__device__ inline long long saturated_sum(int64_t a, int64_t b) {
  auto sum = static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  if (((a ^ sum) & (b ^ sum)) >= 0) return sum;
  return a < 0 ? INT64_MIN : INT64_MAX;
}

// `type` must be f32, bf16 or f16, which have the same codes in both enums.
__device__ inline vectors::Floats floats_at(const char* address, Type type) {
  return {address, static_cast<Element>(type)};
}

}  // namespace ulysses4j
