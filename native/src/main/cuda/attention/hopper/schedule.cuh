// The persistent tile scheduler. A block takes the next strip from a global counter whenever it
// needs one. Under a causal mask, a document's longest strips come first, so that the blocks finish
// at about the same time.
//
// A block occupies its whole SM, and would keep NCCL's kernels from running until the launch ends.
// So in a long launch a block retires (exits) after a number of strips, and a later block of the
// grid replaces it.
#pragma once

#include <initializer_list>

#include "../strip.cuh"
#include "launch.cuh"

// Each stream loads its own copy of the module, so launches that share these counters never
// overlap. Every launch resets them to 0 as it ends.
extern "C" {
__device__ unsigned next_strip, retired_blocks;
}

namespace ulysses4j::hopper {

// Only the producer warp uses the scheduler. The blocks of a cluster work on the same strips, so
// the first one takes the numbers from the counter, and passes them on through a mailbox.
template <Side kOwn, int kWidth, int kCluster = 1>
class TileScheduler {
 public:
  static constexpr int kMailboxBytes = 3 * Mbarrier::kBytes;

  __device__ explicit TileScheduler(uint32_t mailbox = 0) : mailbox_(mailbox) {}

  __device__ void initialize() const {
    if (kCluster == 1) return;
    sent().initialize(1);
    received().initialize(1);
  }

  // Calls visit for each of the block's strips. The block must then exit.
  template <typename Visit>
  __device__ __forceinline__ void for_each_strip(const Params& p, const LaunchParams& launch,
                                                 Visit visit) {
#pragma unroll 1
    for (unsigned taken = 0; taken < launch.strips_per_block;) {
      const unsigned number = kCluster == 1 ? next_number() : share_number(launch.wait_limit);
      if (number >= launch.strips_per_head * p.heads * p.batch) break;
      Strip<kOwn> strip(p, kWidth, number, launch.strips_per_head, launch.heads_at_once);
      // The producer has few registers of its own.
      for (int* field : {&strip.batch, &strip.head, &strip.place, &strip.start, &strip.end,
                         &strip.other_start, &strip.other_end, &strip.other_first,
                         &strip.other_limit, &strip.previous_end, &strip.shift})
        *field = uniform(*field);
      if (strip.has_no_work()) continue;
      ++taken;
      visit(strip);
      converge();
    }
    retire();
  }

 private:
  // The last block to retire resets the counters. That is safe, because each block has received the
  // results of all its atomicAdds on next_strip before it counts itself as retired.
  __device__ static void retire() {
    if (lane() == 0 && atomicAdd(&retired_blocks, 1) == gridDim.x - 1) {
      atomicExch(&next_strip, 0);
      atomicExch(&retired_blocks, 0);
    }
    converge();
  }

  __device__ static unsigned next_number() {
    return uniform(lane() == 0 ? atomicAdd(&next_strip, 1) : 0);
  }

  __device__ Mbarrier sent() const { return {mailbox_ + Mbarrier::kBytes}; }
  __device__ Mbarrier received() const { return {mailbox_ + 2 * Mbarrier::kBytes}; }

  __device__ unsigned share_number(const WaitLimit& wait_limit) {
    parity_ ^= 1;
    if (cluster_rank() == 0) {
      const unsigned number = next_number();
      received().wait(parity_, wait_limit);
      if (elect_one()) send_to_other_block(mailbox_, number, sent());
      return number;
    }
    if (elect_one()) sent().arrive_expecting(sizeof(unsigned));
    sent().wait(parity_ ^ 1, wait_limit);
    const unsigned number = uniform(load_shared_word(mailbox_));
    __syncwarp();  // one lane frees the mailbox for the whole warp
    arrive_in_other_block(received());
    return number;
  }

  uint32_t mailbox_;
  uint32_t parity_ = 0;
};

// Passes a strip from the producer to the other warps through shared memory. The barriers of the
// strip's own tiles (Q forward, K and V backward) also protect this slot. Consumers read it again
// whenever they need it, since they have no registers to spare.
template <Side kOwn>
struct StripSlot {
  static constexpr int kBytes = 48;

  uint32_t address;

  __device__ void write(const Strip<kOwn>& strip) const {
    if (elect_one()) {
      store_shared_quad(address, {strip.batch, strip.head, strip.start, strip.end});
      store_shared_quad(address + 16,
                        {strip.other_start, strip.other_end, strip.place, strip.previous_end});
      store_shared(address + 32, static_cast<uint32_t>(strip.shift));
    }
  }

  // Makes the strip empty. Only one thread may call it.
  __device__ void clear() const { store_shared_quad(address, {}); }

  __device__ Strip<kOwn> read(const Params& p) const {
    const auto field = [&](int index) { return uniform(load_shared_word(address + 4 * index)); };
    Strip<kOwn> strip(p);
    strip.batch = field(0);
    strip.head = field(1);
    strip.start = field(2);
    strip.end = field(3);
    strip.other_start = field(4);
    strip.other_end = field(5);
    strip.place = field(6);
    strip.previous_end = field(7);
    strip.shift = field(8);
    return strip;
  }
};

}  // namespace ulysses4j::hopper
