// The persistent schedule. A block takes the next strip whenever it needs one. Under a causal mask
// a document's longest come first, so the blocks end together.
//
// A block holds its whole SM, and would keep NCCL's kernels out until the launch ends. So in a long
// launch it retires after some strips, and a later block of the grid takes its place.
#pragma once

#include "../mask.cuh"
#include "launch.cuh"

// Each stream loads a module of its own, so launches that share these never overlap. Every launch
// leaves them at 0.
extern "C" {
__device__ unsigned next_ticket, retired_blocks;
}

namespace ulysses4j::hopper {

// For the producer's warp.
template <Side kOwn, int kWidth>
class Schedule {
 public:
  // An empty strip means that this block gets no more.
  __device__ __forceinline__ Strip<kOwn> take(const Params& p, const Launch& launch) {
    const unsigned strips = launch.strips_in_a_head * Strip<kOwn>::heads_of(p) * p.batch;
    while (taken_ < launch.strips_in_a_block) {
      const unsigned ticket = uniform(lane() == 0 ? atomicAdd(&next_ticket, 1) : 0);
      if (ticket >= strips) break;
      const Strip<kOwn> strip(p, kWidth, ticket, launch.strips_in_a_head, launch.heads_at_once);
      if (strip.has_no_work()) continue;
      ++taken_;
      return strip;
    }
    return Strip<kOwn>(p);
  }

  // Every block's tickets have come back before it counts itself, so the last finds none on its
  // way.
  __device__ static void retire() {
    if (lane() == 0 && atomicAdd(&retired_blocks, 1) == gridDim.x - 1) {
      atomicExch(&next_ticket, 0);
      atomicExch(&retired_blocks, 0);
    }
  }

 private:
  unsigned taken_ = 0;
};

// A strip travels to the consumers in shared memory, under the barriers of its own tiles.
struct StripSlot {
  static constexpr int kBytes = 32;

  uint32_t address;

  template <Side kOwn>
  __device__ void write(const Strip<kOwn>& strip) const {
    if (elected()) {
      store_shared_quad(address, {strip.batch, strip.head, strip.start, strip.end});
      store_shared_quad(address + 16, {strip.other_start, strip.other_end, 0, 0});
    }
  }

  template <Side kOwn>
  __device__ Strip<kOwn> read(const Params& p) const {
    const int word = load_shared_word(address + lane() % 8 * 4);
    __syncwarp();
    const auto field = [&](int index) { return __shfl_sync(kAllLanes, word, index); };
    Strip<kOwn> strip(p);
    strip.batch = field(0);
    strip.head = field(1);
    strip.start = field(2);
    strip.end = field(3);
    strip.other_start = field(4);
    strip.other_end = field(5);
    return strip;
  }
};

}  // namespace ulysses4j::hopper
