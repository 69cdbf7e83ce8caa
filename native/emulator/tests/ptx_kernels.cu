// Ordinary CUDA C++, to test the interpreter on the PTX that nvcc generates. ptx/compiled.cpp runs
// these kernels.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>

#include "ptx_kernels.h"

extern "C" __global__ void mathematics(const double* in, double* out) {
  evaluateFunctions(in[threadIdx.x], out + threadIdx.x * kFunctions);
}

extern "C" __global__ void halves(const float* in, float* out) {
  float x = in[threadIdx.x];
  __half2 h = __floats2half2_rn(x, 2);
  __nv_bfloat162 b = __floats2bfloat162_rn(x, 2);
  out += 4 * threadIdx.x;
  out[0] = __low2float(h * __lowhigh2highlow(h) - h / __float2half2_rn(4));
  out[1] = __low2float(__hmax2(b + b, __hneg2(b)));
  out[2] = __half2int_rd(__low2half(h)) + __bfloat162ll_ru(__low2bfloat16(b));
  out[3] = __high2float(h2exp2(__shfl_xor_sync(~0u, h, 1)));
}

__constant__ int primes[4] = {2, 3, 5, 7};
__device__ int offset = 1000;
__device__ int* offsetAddress = &offset;

__device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
__device__ __noinline__ int prime(int n) { return primes[n % 4]; }
__device__ int (*functions[2])(int) = {fibonacci, prime};

__device__ __noinline__ int2 readAnywhere(const int* pointer) {
  return {*pointer, int(__isShared(pointer))};
}

extern "C" __global__ void calls(const __grid_constant__ Table table, int* out) {
  __shared__ int shared[32];
  int t = threadIdx.x, local[3] = {t, 2 * t, 3 * t};
  shared[t] = -t;
  __syncwarp();
  const int* places[] = {&table.entries[kEntries - 1 - t], &shared[31 - t], &local[t % 3],
                         offsetAddress};
  int2 found = readAnywhere(places[t % 4]);
  out[3 * t] = functions[t % 2](t / 2);
  out[3 * t + 1] = found.x;
  out[3 * t + 2] = found.y;
}

extern "C" __global__ void checked(unsigned limit) { assert(threadIdx.x < limit); }
