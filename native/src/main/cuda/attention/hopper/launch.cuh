// What these kernels are told beside Params. HopperLaunch.java writes this struct.
#pragma once

#include "ptx.cuh"

namespace ulysses4j::hopper {

// How far one step along an axis of dq moves in its map.
struct Step {
  int rows, columns;
};

struct Launch {
  // Each has the dimensions (dim, tokens, heads, batch). Forward, `out` is unused if it is f32.
  // Backward, it is the output's gradient.
  TensorMap q, k, v, out;
  // Two dimensions, in which a row is a token's stride long.
  TensorMap dq;
  Step dq_batch, dq_head;
  unsigned strips_in_a_head, heads_at_once, strips_in_a_block;
  Patience patience;
};
static_assert(sizeof(Launch) == 704);

// Java asks for all that a block can have, since no second block would find registers.
constexpr int kMostSharedBytes = 227 << 10;

__device__ __forceinline__ uint32_t shared_memory() {
  extern __shared__ __align__(1024) char swizzled_memory[];
  return static_cast<uint32_t>(__cvta_generic_to_shared(swizzled_memory));
}

// Warpgroup 0 loads, with one of its warps, and gives its registers to those that compute.
template <int kGroupCount, int kProducerRegisters = kGroupCount == 2 ? 40 : 32>
struct Roles {
  static constexpr int kGroups = kGroupCount;
  static constexpr int kThreads = (1 + kGroups) * kGroupThreads;
  static constexpr int kConsumerWarps = kGroups * kGroupWarps;
  // Asking for more than the block was given at entry would wait for ever.
  static constexpr int kRegistersAtEntry = 65536 / kThreads / 8 * 8;
  static constexpr int kConsumerRegisters =
      (kRegistersAtEntry * (1 + kGroups) - kProducerRegisters) / kGroups / 8 * 8;

  // consume(w) gets the warp's number among the consumers.
  template <typename Initialize, typename Produce, typename Consume>
  __device__ __forceinline__ static void play(Initialize initialize, Produce produce,
                                              Consume consume) {
    if (threadIdx.x == 0) {
      initialize();
      fence_async_proxy();
    }
    __syncthreads();
    const int index = uniform(warp());
    if (index < kGroupWarps) {
      keep_registers<kProducerRegisters>();
      if (index == 0) produce();
    } else {
      take_registers<kConsumerRegisters>();
      consume(index - kGroupWarps);
    }
  }
};

}  // namespace ulysses4j::hopper
