// Wrappers for the instructions with which the two blocks of a cluster work together.
#pragma once

#include "ptx.cuh"

namespace ulysses4j::hopper {

__device__ __forceinline__ int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

__device__ __forceinline__ void sync_cluster() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

// Returns the address of the same place in the other block's shared memory.
__device__ __forceinline__ uint32_t in_other_block(uint32_t address) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(cluster_rank() ^ 1));
  return address;
}

// As Mbarrier::arrive, on the other block's copy of a barrier.
__device__ __forceinline__ void arrive_in_other_block(Mbarrier barrier) {
  asm volatile(
      "{ .reg .pred p; .reg .b32 l; elect.sync l|p, -1;\n"
      "  @p mbarrier.arrive.shared::cluster.b64 _, [%0]; }" ::"r"(in_other_block(barrier.address))
      : "memory");
}

// Stores a word in the other block, whose copy of `landed` counts the four bytes.
__device__ __forceinline__ void send_to_other_block(uint32_t to, uint32_t word, Mbarrier landed) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
          in_other_block(to)),
      "r"(word), "r"(in_other_block(landed.address))
      : "memory");
}

}  // namespace ulysses4j::hopper
