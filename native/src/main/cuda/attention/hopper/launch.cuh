// The Hopper kernels' second parameter, and the division of a block into producer and consumers.
#pragma once

#include "cluster.cuh"
#include "tma.cuh"

namespace ulysses4j::hopper {

// Which calls a kernel takes.
enum Kind {
  kUnmasked,  // no segments and no lists of tiles
  kPlain,     // every mask
  kGeneral,   // also the soft cap, ALiBi, a bias, dropout and any scale
};

// HopperLaunch.java writes this struct, so change the two together.
struct LaunchParams {
  // Each map has the dimensions (dim, tokens, heads, batch). In the forward pass, `out` is unused
  // if the output is f32. In the backward pass, it is the output's gradient.
  TensorMap q, k, v, out;
  float* query_sums;  // see query_sums.cuh
  int* progress;      // see add_order.cuh; null unless the backward pass is deterministic
  unsigned strips_per_head, heads_at_once, strips_per_block;
  WaitLimit wait_limit;
};
static_assert(sizeof(LaunchParams) == 576);

// Every launch asks for all the shared memory that a block can have. That costs nothing, because
// one block already takes all the registers of its SM.
constexpr int kMostSharedBytes = 227 << 10;

__device__ __forceinline__ uint32_t shared_memory() {
  extern __shared__ __align__(1024) char swizzled_memory[];
  // Without `uniform`, ptxas would derive the address from a special register at every use.
  return uniform(static_cast<uint32_t>(__cvta_generic_to_shared(swizzled_memory)));
}

// Warp specialization. Warpgroup 0 is the producer: its warps move data, and it gives most of its
// registers to the kGroupCount consumer warpgroups, which compute.
template <int kGroupCount, int kProducerRegisters, int kCluster = 1>
struct WarpRoles {
  static constexpr int kGroups = kGroupCount;
  static constexpr int kThreads = (1 + kGroups) * kGroupThreads;
  static constexpr int kConsumerWarps = kGroups * kGroupWarps;
  // All warpgroups together must stay within the registers that the block got at entry. A
  // setmaxnreg that asks for more would wait for ever.
  static constexpr int kRegistersAtEntry = 65536 / kThreads / 8 * 8;
  static constexpr int kConsumerRegisters =
      (kRegistersAtEntry * (1 + kGroups) - kProducerRegisters) / kGroups / 8 * 8;

  // Runs each warp's role. produce(w) and consume(w) get the warp's index within its role.
  template <typename Initialize, typename Produce, typename Consume>
  __device__ __forceinline__ static void run(Initialize initialize, Produce produce,
                                             Consume consume) {
    if (threadIdx.x == 0) {
      initialize();
      fence_async_proxy();
    }
    if (kCluster > 1) {
      sync_cluster();
    } else {
      __syncthreads();
    }
    const int index = uniform(warp());
    // A block must not exit while the other block of its cluster can still signal its barriers.
    if (index < kGroupWarps) {
      decrease_registers<kProducerRegisters>();
      produce(index);
      if (kCluster > 1) sync_cluster();
    } else {
      increase_registers<kConsumerRegisters>();
      consume(index - kGroupWarps);
      if (kCluster > 1) sync_cluster();
    }
  }
};

}  // namespace ulysses4j::hopper
