// The persistent schedule. There is a block for each SM, and each takes the next strip whenever it
// needs one. The longest come first, so a causal mask or uneven documents leave no block idle.
#pragma once

#include "../mask.cuh"
#include "launch.cuh"

// Each stream loads a module of its own, so launches that share this never overlap. Every launch
// leaves it at 0.
extern "C" {
__device__ unsigned next_ticket;
}

namespace ulysses4j::hopper {

// For the producer's warp. An empty strip means that none is left.
template <Side kOwn>
__device__ __forceinline__ Strip<kOwn> take_strip(const Params& p, const Launch& launch,
                                                  int width) {
  const unsigned strips = launch.strips_in_a_head * Strip<kOwn>::heads_of(p) * p.batch;
  while (true) {
    const unsigned ticket = uniform(lane() == 0 ? atomicAdd(&next_ticket, 1) : 0);
    if (ticket >= strips) {
      if (ticket == strips + gridDim.x - 1 && lane() == 0) atomicExch(&next_ticket, 0);
      return Strip<kOwn>(p);
    }
    const Strip<kOwn> strip(p, width, ticket, launch.strips_in_a_head, launch.heads_at_once);
    if (!strip.is_empty()) return strip;
  }
}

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
