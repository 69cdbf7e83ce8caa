// The Hopper kernels' second parameter, and the division of a block into producer and consumers.
#pragma once

#include "ptx.cuh"

namespace ulysses4j::hopper {

// How many rows and columns of dq's tensor map one step along the batch or head axis moves.
struct MapStep {
  int rows, columns;
};

// HopperLaunch.java writes this struct, so change the two together.
struct LaunchParams {
  // Each map has the dimensions (dim, tokens, heads, batch). In the forward pass, `out` is unused
  // if the output is f32. In the backward pass, it is the output's gradient.
  TensorMap q, k, v, out;
  // A two-dimensional map, whose row length is dq's token stride.
  TensorMap dq;
  MapStep dq_batch, dq_head;
  unsigned strips_per_head, heads_at_once, strips_per_block;
  WaitLimit wait_limit;
};
static_assert(sizeof(LaunchParams) == 704);

// Every launch asks for all the shared memory that a block can have. That costs nothing, because
// one block already takes all the registers of its SM.
constexpr int kMostSharedBytes = 227 << 10;

__device__ __forceinline__ uint32_t shared_memory() {
  extern __shared__ __align__(1024) char swizzled_memory[];
  return static_cast<uint32_t>(__cvta_generic_to_shared(swizzled_memory));
}

// Warp specialization. Warpgroup 0 is the producer: its first warp loads tiles, and it gives most
// of its registers to the kGroupCount consumer warpgroups, which compute.
template <int kGroupCount, int kProducerRegisters = kGroupCount == 2 ? 40 : 32>
struct WarpRoles {
  static constexpr int kGroups = kGroupCount;
  static constexpr int kThreads = (1 + kGroups) * kGroupThreads;
  static constexpr int kConsumerWarps = kGroups * kGroupWarps;
  // All warpgroups together must stay within the registers that the block got at entry. A
  // setmaxnreg that asks for more would wait for ever.
  static constexpr int kRegistersAtEntry = 65536 / kThreads / 8 * 8;
  static constexpr int kConsumerRegisters =
      (kRegistersAtEntry * (1 + kGroups) - kProducerRegisters) / kGroups / 8 * 8;

  // Runs each warp's role. consume(w) gets the warp's index among the consumer warps.
  template <typename Initialize, typename Produce, typename Consume>
  __device__ __forceinline__ static void run(Initialize initialize, Produce produce,
                                             Consume consume) {
    if (threadIdx.x == 0) {
      initialize();
      fence_async_proxy();
    }
    __syncthreads();
    const int index = uniform(warp());
    if (index < kGroupWarps) {
      decrease_registers<kProducerRegisters>();
      if (index == 0) produce();
    } else {
      increase_registers<kConsumerRegisters>();
      consume(index - kGroupWarps);
    }
  }
};

}  // namespace ulysses4j::hopper
