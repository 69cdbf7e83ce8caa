// A block's 16 barriers, for bar and barrier. As on hardware, they count whole warps.
#pragma once

#include <array>

#include "lane_group.h"
#include "ptx/memory_model/happens_before.h"

namespace ptx {

class Block;

enum class BarrierKind : uint8_t { Sync, Arrive, Count, All, Any };

class Barriers {
 public:
  static constexpr uint32_t kCount = 16;

  explicit Barriers(Block& block) : block_(block) {}

  void reset();
  // A warp arrives at barrier `id`. `threads` is 0 for the whole block. For bar.red, `votes` are
  // the lanes whose predicate is true, and the result goes to the instruction's first operand.
  void arrive(Warp& warp, const Instruction& in, const LaneGroup& group, uint32_t id,
              uint32_t threads, Mask votes);
  void warpExited();
  // Reports a deadlock if any warp is waiting at a barrier. Call it when no warp can run.
  void faultIfWaiting() const;

 private:
  struct Waiter {
    Warp* warp;
    const Instruction* in;
    LaneGroup group;
  };
  struct Barrier {
    uint32_t threads = 0, arrivedWarps = 0, votesFor = 0, votesAgainst = 0;
    Mask present = 0;  // a bit for each warp
    const Instruction* first = nullptr;
    VectorClock known;
    std::vector<Waiter> waiters;

    void clear();
  };

  uint32_t expectedWarps(const Barrier& barrier) const;
  void releaseIfComplete(Barrier& barrier);

  Block& block_;
  std::array<Barrier, kCount> barriers_;
};

}  // namespace ptx
