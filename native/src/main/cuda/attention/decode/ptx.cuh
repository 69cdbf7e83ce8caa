// Wrappers for the PTX instructions that only the decode kernels use.
#pragma once

#include "../ptx.cuh"

namespace ulysses4j::decode {

template <typename T>
__device__ __forceinline__ T& shared_at(uint32_t address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

// Returns blockIdx.x. The compiler does not keep what it derived from an earlier call.
__device__ __forceinline__ unsigned block_index() {
  unsigned index;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(index));
  return index;
}

// Makes a group of the copies that this thread has started since the last group.
__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all but this thread's newest kPending groups of copies.
template <int kPending>
__device__ __forceinline__ void await_copies_but() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace ulysses4j::decode
