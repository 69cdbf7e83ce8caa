// One function's registers in one warp.
#pragma once

#include <array>
#include <map>
#include <memory>

#include "ptx/program.h"

namespace ptx {

// What WgmmaTracker records about a register that some wgmma uses.
struct WgmmaRegister {
  struct LastAccess {
    const Instruction* in = nullptr;
    uint64_t fence = 0;  // how many wgmma.fence came before it
  };

  const Instruction* owner = nullptr;
  uint64_t group = 0, ownedAtFence = 0;
  bool accumulates = false;
  LastAccess access, write;  // the latest by instructions other than wgmma
};

// The registers of one function call. Lanes that reached the function through the same chain of
// callers share a frame, even if they entered at different times, and each uses its own lane of
// every row.
struct Frame {
  Frame(const Function& function, Frame* caller, const Function& kernel, const Launch& launch);

  uint32_t localEnd() const { return localStart + function.frameBytes; }

  const Function& function;
  Frame* const caller;
  const uint32_t depth;
  const uint32_t localStart;  // the frame's offset in each lane's local memory
  std::vector<Row> rows;
  std::vector<WgmmaRegister> wgmmaRegisters;
  std::array<const Instruction*, kLanes> calledFrom{};
  std::map<const Function*, std::unique_ptr<Frame>> callees;
};

}  // namespace ptx
