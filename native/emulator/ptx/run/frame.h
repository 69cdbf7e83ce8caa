// One function's registers in one warp.
#pragma once

#include <array>
#include <map>
#include <memory>

#include "../program.h"

namespace ptx {

// What Products knows of a register that a wgmma names.
struct RegisterHold {
  struct Touch {
    const Instruction* in = nullptr;
    uint64_t fence = 0;  // the number of the last wgmma.fence before it
  };

  const Instruction* owner = nullptr;
  uint64_t group = 0, ownedAtFence = 0;
  bool accumulates = false;
  Touch access, write;  // the latest by other instructions
};

// Lanes that came by the same chain of functions share a frame, whenever they came, each in its own
// column.
struct Frame {
  Frame(const Function& function, Frame* caller, const Function& kernel, const Launch& launch);

  uint32_t localEnd() const { return localStart + function.frameBytes; }

  const Function& function;
  Frame* const caller;
  const uint32_t depth;
  const uint32_t localStart;  // in each lane's local memory
  std::vector<Row> rows;
  std::vector<RegisterHold> holds;
  std::array<const Instruction*, kLanes> calledFrom{};
  std::map<const Function*, std::unique_ptr<Frame>> callees;
};

}  // namespace ptx
