// A block's sixteen barriers. They count whole warps, as the hardware's do.
#pragma once

#include <array>

#include "happens_before.h"
#include "meeting.h"

namespace ptx {

class Block;

enum class BarrierKind : uint8_t { Sync, Arrive, Count, All, Any };

class Barriers {
 public:
  static constexpr uint32_t kCount = 16;

  explicit Barriers(Block& block) : block_(block) {}

  void reset();
  // `threads` is 0 for the whole block. `votes` are the lanes with a true predicate; a reduction's
  // result goes to the meeting's first operand.
  void arrive(Warp& warp, const Instruction& in, const Meeting& meeting, uint32_t id,
              uint32_t threads, Mask votes);
  void warpExited();
  // For when no warp can run.
  void faultIfWaiting() const;

 private:
  struct Waiter {
    Warp* warp;
    const Instruction* in;
    Meeting meeting;
  };
  struct Barrier {
    uint32_t threads = 0, arrivedWarps = 0, votesFor = 0, votesAgainst = 0;
    Mask present = 0;  // a bit for each warp
    const Instruction* first = nullptr;
    Clock known;
    std::vector<Waiter> waiters;

    void clear();
  };

  uint32_t expectedWarps(const Barrier& barrier) const;
  void releaseIfComplete(Barrier& barrier);

  Block& block_;
  std::array<Barrier, kCount> barriers_;
};

}  // namespace ptx
