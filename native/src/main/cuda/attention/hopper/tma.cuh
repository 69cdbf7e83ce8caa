// Wrappers for TMA's bulk copies between global and shared memory. One lane starts each of them.
#pragma once

#include "ptx.cuh"

namespace ulysses4j::hopper {

// A CUtensorMap. It must stay in the kernel's parameters.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

// The coordinates of a row in a tensor [batch, tokens, heads, dim].
struct RowCoords {
  int batch, token, head;
};

// Policies for the L2 cache, in the encoding of createpolicy. A strip's own tokens are read once,
// and the tiles that stream past it are read again by other blocks.
#ifdef WITHOUT_CACHE_HINTS
enum class Reuse : uint64_t { kNever = 0x1000000000000000, kSoon = kNever };
#else
enum class Reuse : uint64_t { kNever = 0x12F0000000000000, kSoon = 0x14F0000000000000 };
#endif

__device__ __forceinline__ void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Brings a box into the L2 cache.
__device__ __forceinline__ void tma_prefetch(const TensorMap& map, RowCoords from, int column) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map),
               "r"(column), "r"(from.token), "r"(from.head), "r"(from.batch)
               : "memory");
}

__device__ __forceinline__ void tma_load(uint32_t to, const TensorMap& map, RowCoords from,
                                         int column, Mbarrier landed, Reuse reuse) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(to),
      "l"(&map), "r"(column), "r"(from.token), "r"(from.head), "r"(from.batch), "r"(landed.address),
      "l"(static_cast<uint64_t>(reuse))
      : "memory");
}

// As tma_load, into both blocks of a cluster. Each block's own barrier counts the bytes.
__device__ __forceinline__ void tma_multicast(uint32_t to, const TensorMap& map, RowCoords from,
                                              int column, Mbarrier landed, Reuse reuse) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7, %8;" ::"r"(to),
      "l"(&map), "r"(column), "r"(from.token), "r"(from.head), "r"(from.batch), "r"(landed.address),
      "h"(uint16_t{0b11}), "l"(static_cast<uint64_t>(reuse))
      : "memory");
}

__device__ __forceinline__ void tma_store(const TensorMap& map, RowCoords to, int column,
                                          uint32_t from) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(
          &map),
      "r"(column), "r"(to.token), "r"(to.head), "r"(to.batch), "r"(from)
      : "memory");
}

// Adds consecutive floats in shared memory to those in global memory, each atomically.
__device__ __forceinline__ void bulk_add(float* to, uint32_t from, int bytes) {
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(to),
      "r"(from), "r"(bytes)
      : "memory");
}

__device__ __forceinline__ void commit_stores() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Waits until this thread's stores have read their shared memory, which can then be reused.
__device__ __forceinline__ void await_store_sources() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Waits until this thread's stores have been written.
__device__ __forceinline__ void await_stores() {
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

}  // namespace ulysses4j::hopper
