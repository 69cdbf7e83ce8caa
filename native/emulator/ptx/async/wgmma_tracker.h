// Tracks the wgmma operations that a warp has issued and not yet waited for, and the registers and
// shared memory that they own.
//
// A wgmma is computed when it is issued. No thread can observe that, because accessing its
// accumulators or overwriting its operands before the wait is a fault. A wait covers only this
// warp's quarter of the warpgroup's result.
#pragma once

#include <deque>

#include "ptx/memory_model/happens_before.h"
#include "ptx/run/frame.h"

namespace ptx {

class WgmmaTracker {
 public:
  explicit WgmmaTracker(Warp& warp) : warp_(warp) {}

  void start();
  void fence() {
    ++fences_;
    hasFenced_ = true;
  }
  // Issues a wgmma. Until the wait it owns its registers, and the 16-byte chunks of shared memory
  // at these offsets.
  void issue(const Instruction& in, Frame& frame, std::vector<uint32_t> chunks);
  void commit() { ++openGroup_; }
  // wgmma.wait_group: completes all but the `pending` latest groups.
  void wait(uint64_t pending);
  // Checks and records another instruction's access to a register that some wgmma uses.
  void noteAccess(const Instruction& in, Frame& frame, Mask lanes);

  // Records an instruction and one of its operand values, which must be the same in all four warps
  // of the warpgroup.
  void noteCollective(const Instruction& in, uint64_t value);
  // Called when the block ends. Faults if a wgmma is in flight, or if this warp's recorded
  // instructions differ from those of `other`.
  void finish(const WgmmaTracker& other) const;

 private:
  struct Issued {
    const Instruction* in;
    uint64_t group;
    std::vector<uint32_t> chunks;
  };

  bool owns(const WgmmaRegister& state) const { return state.group > endedGroups_; }
  [[noreturn]] void fault(const Instruction& in, Mask lanes, const std::string& problem,
                          const Instruction& other, const std::string& remedy) const;

  Warp& warp_;
  Agent agent_ = kNoAgent;
  // These counters are not reset between blocks, so that Frame::wgmmaRegisters never needs
  // clearing.
  uint64_t openGroup_ = 1, endedGroups_ = 0, fences_ = 1;
  bool hasFenced_ = false;
  std::deque<Issued> inFlight_;
  uint64_t historyHash_ = 0;
  const Instruction* lastCollective_ = nullptr;
};

}  // namespace ptx
