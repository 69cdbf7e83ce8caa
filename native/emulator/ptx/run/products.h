// The wgmma operations that a warp has issued and not yet waited for, and what they own.
//
// A product is computed at its issue. No thread can tell, since touching its registers or
// overwriting its operands before the wait is a fault. A wait covers the warp's own quarter only.
#pragma once

#include <deque>

#include "frame.h"
#include "happens_before.h"

namespace ptx {

class Products {
 public:
  explicit Products(Warp& warp) : warp_(warp) {}

  void start();
  void fence() {
    ++fences_;
    hasFenced_ = true;
  }
  // Takes the instruction's registers, and the 16-byte chunks of shared memory at these offsets.
  void issue(const Instruction& in, Frame& frame, std::vector<uint32_t> chunks);
  void commit() { ++openGroup_; }
  // Ends all but the `pending` latest groups.
  void wait(uint64_t pending);
  // For any other instruction that names a register that some wgmma names.
  void touch(const Instruction& in, Frame& frame, Mask lanes);

  // Notes an instruction, and a value of it, that the warpgroup's four warps must agree on.
  void noteCollective(const Instruction& in, uint64_t value);
  // Faults if a product is in flight, or the warp has not done what the other has.
  void finish(const Products& other) const;

 private:
  struct Product {
    const Instruction* in;
    uint64_t group;
    std::vector<uint32_t> chunks;
  };

  bool owns(const RegisterHold& hold) const { return hold.group > endedGroups_; }
  [[noreturn]] void fault(const Instruction& in, Mask lanes, const std::string& problem,
                          const Instruction& other, const std::string& remedy) const;

  Warp& warp_;
  Agent agent_ = kNoAgent;
  // These run on from block to block, so that the frames' holds never need clearing.
  uint64_t openGroup_ = 1, endedGroups_ = 0, fences_ = 1;
  bool hasFenced_ = false;
  std::deque<Product> inFlight_;
  uint64_t trail_ = 0;
  const Instruction* lastCollective_ = nullptr;
};

}  // namespace ptx
