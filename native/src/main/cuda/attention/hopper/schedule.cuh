// The persistent tile scheduler. A block takes the next strip from a global counter whenever it
// needs one. Under a causal mask, a document's longest strips come first, so that the blocks finish
// at about the same time.
//
// A block occupies its whole SM, and would keep NCCL's kernels from running until the launch ends.
// So in a long launch a block retires (exits) after a number of strips, and a later block of the
// grid replaces it.
#pragma once

#include "../mask.cuh"
#include "launch.cuh"

// Each stream loads its own copy of the module, so launches that share these counters never
// overlap. Every launch resets them to 0 as it ends.
extern "C" {
__device__ unsigned next_strip, retired_blocks;
}

namespace ulysses4j::hopper {

// Only the producer warp uses the scheduler.
template <Side kOwn, int kWidth>
class TileScheduler {
 public:
  // Returns the block's next strip, or an empty strip when the block must retire.
  __device__ __forceinline__ Strip<kOwn> take(const Params& p, const LaunchParams& launch) {
    const unsigned strips = launch.strips_per_head * Strip<kOwn>::heads_of(p) * p.batch;
    while (taken_ < launch.strips_per_block) {
      const unsigned number = uniform(lane() == 0 ? atomicAdd(&next_strip, 1) : 0);
      if (number >= strips) break;
      const Strip<kOwn> strip(p, kWidth, number, launch.strips_per_head, launch.heads_at_once);
      if (strip.has_no_work()) continue;
      ++taken_;
      return strip;
    }
    return Strip<kOwn>(p);
  }

  // The last block to retire resets the counters. That is safe, because each block has received the
  // results of all its atomicAdds on next_strip before it counts itself as retired.
  __device__ static void retire() {
    if (lane() == 0 && atomicAdd(&retired_blocks, 1) == gridDim.x - 1) {
      atomicExch(&next_strip, 0);
      atomicExch(&retired_blocks, 0);
    }
  }

 private:
  unsigned taken_ = 0;
};

// Passes a strip from the producer to the consumers through shared memory. The barriers of the
// strip's own tiles (Q forward, K and V backward) also protect this slot.
struct StripSlot {
  static constexpr int kBytes = 32;

  uint32_t address;

  template <Side kOwn>
  __device__ void write(const Strip<kOwn>& strip) const {
    if (elect_one()) {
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
