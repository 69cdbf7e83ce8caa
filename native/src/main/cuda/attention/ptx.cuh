// Wrappers for the PTX instructions of sm_80 that the attention kernels use. Shared memory is
// addressed with 32-bit offsets.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace ulysses4j {

using bf16 = __nv_bfloat16;
using f16 = __half;
using f32 = float;

template <typename T>
constexpr bool kIsF32 = std::is_same_v<T, f32>;

constexpr int kLanes = 32;
constexpr unsigned kAllLanes = ~0u;

__device__ __forceinline__ int lane() { return threadIdx.x % kLanes; }
__device__ __forceinline__ int warp() { return threadIdx.x / kLanes; }

// Tells the compiler that all lanes have the same value, which lets it use uniform registers.
template <typename T>
__device__ __forceinline__ T uniform(T x) {
  return __shfl_sync(kAllLanes, x, 0);
}

// An input of -inf gives 0, which masked scores rely on.
__device__ __forceinline__ float exp2_approx(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Starts a copy of 16 bytes to shared memory. If `wanted` is false, it reads nothing and writes
// zeros.
__device__ __forceinline__ void copy_16_async(uint32_t to, const void* from, bool wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(wanted ? 16 : 0)
               : "memory");
}

__device__ __forceinline__ void copy_4_async(uint32_t to, const void* from, bool wanted) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from),
               "r"(wanted ? 4 : 0)
               : "memory");
}

// Waits for this thread's copies. Other threads see the data after the next barrier.
__device__ __forceinline__ void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

template <int kThreads>
__device__ __forceinline__ void sync_named_barrier(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

__device__ __forceinline__ void store_shared(uint32_t to, uint32_t pair) {
  asm volatile("st.shared.b32 [%0], %1;" ::"r"(to), "r"(pair) : "memory");
}

__device__ __forceinline__ void store_shared(uint32_t to, uint16_t element) {
  asm volatile("st.shared.b16 [%0], %1;" ::"r"(to), "h"(element) : "memory");
}

__device__ __forceinline__ uint32_t load_shared_word(uint32_t from) {
  uint32_t x;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(x) : "r"(from) : "memory");
  return x;
}

__device__ __forceinline__ float2 load_shared_pair(uint32_t from) {
  float2 x;
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(x.x), "=f"(x.y) : "r"(from) : "memory");
  return x;
}

__device__ __forceinline__ void add_atomically(float* to, float x) {
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(to), "f"(x) : "memory");
}

// A 16 x 16 matrix of 16-bit elements, spread over a warp: one A operand, or two B operands.
struct Operand {
  uint32_t r[4];
};

// Loads four 8 x 8 matrices. Each lane passes the address of one row.
template <bool kTranspose>
__device__ __forceinline__ Operand load_matrices(uint32_t row) {
  Operand x;
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.r[0]), "=r"(x.r[1]), "=r"(x.r[2]), "=r"(x.r[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.r[0]), "=r"(x.r[1]), "=r"(x.r[2]), "=r"(x.r[3])
                 : "r"(row)
                 : "memory");
  }
  return x;
}

#define MMA_16X8X16(type)                                                             \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
               : "r"(a.r[0]), "r"(a.r[1]), "r"(a.r[2]), "r"(a.r[3]), "r"(b0), "r"(b1))

// C += A B, for 16 x 16 by 16 x 8.
template <typename T>
__device__ __forceinline__ void mma(float (&c)[4], const Operand& a, uint32_t b0, uint32_t b1) {
  if constexpr (std::is_same_v<T, bf16>) {
    MMA_16X8X16("bf16");
  } else {
    MMA_16X8X16("f16");
  }
}

#undef MMA_16X8X16

// Rounds two floats into one register.
template <typename T>
__device__ __forceinline__ uint32_t pack(float low, float high) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// Combines a value over each group of kWidth lanes, and gives all of them the result.
template <int kWidth, typename Combine>
__device__ __forceinline__ float across_lanes(float x, Combine combine) {
#pragma unroll
  for (int step = 1; step < kWidth; step *= 2) x = combine(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
}

template <int kWidth>
__device__ __forceinline__ float sum_of_lanes(float x) {
  return across_lanes<kWidth>(x, [](float a, float b) { return a + b; });
}

template <int kWidth>
__device__ __forceinline__ float max_of_lanes(float x) {
  return across_lanes<kWidth>(x, [](float a, float b) { return fmaxf(a, b); });
}

}  // namespace ulysses4j
