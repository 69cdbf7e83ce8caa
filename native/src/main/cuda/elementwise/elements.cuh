// Loads and stores of any element type. They give the values of ElementAccess.java: floats round
// once to nearest even, and integers truncate and saturate.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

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

// Four adjacent f32, bf16 or f16 elements, in one access.

template <typename To, typename From>
__device__ __forceinline__ To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

__device__ inline float2 widen(uint32_t pair, Type type) {
  return type == Type::kBf16 ? __bfloat1622float2(bits_as<__nv_bfloat162>(pair))
                             : __half22float2(bits_as<__half2>(pair));
}

__device__ inline uint32_t narrow(float low, float high, Type type) {
  return type == Type::kBf16 ? bits_as<uint32_t>(__floats2bfloat162_rn(low, high))
                             : bits_as<uint32_t>(__floats2half2_rn(low, high));
}

__device__ inline float4 load_four(const char* address, Type type) {
  if (type == Type::kF32) return at<float4>(address);
  uint2 pairs = at<uint2>(address);
  float2 low = widen(pairs.x, type);
  float2 high = widen(pairs.y, type);
  return {low.x, low.y, high.x, high.y};
}

__device__ inline void store_four(char* address, Type type, float4 x) {
  if (type == Type::kF32) {
    at<float4>(address) = x;
  } else {
    at<uint2>(address) = {narrow(x.x, x.y, type), narrow(x.z, x.w, type)};
  }
}

}  // namespace ulysses4j
