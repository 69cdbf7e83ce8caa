// The registers that setmaxnreg moves between a block's warps. A block never has more registers
// than it got at launch. Each of an SM's four partitions holds one warp of every warpgroup, so
// registers move only between warps with the same index modulo 4.
#pragma once

#include <array>
#include <vector>

#include "ptx/program.h"

namespace ptx {

// The registers that ptxas gives each thread at launch in a kernel that uses setmaxnreg. 0 if
// neither .maxnreg nor the launch bounds set a limit.
uint32_t registersAtEntry(const Kernel& kernel);

class RegisterPool {
 public:
  void reset(const Kernel& kernel, size_t warps);
  // setmaxnreg.inc: blocks the warp until enough registers are free.
  void increase(Warp& warp, const Instruction& in, uint32_t registers);
  void decrease(Warp& warp, const Instruction& in, uint32_t registers);
  // Reports a deadlock if a warp is waiting for registers. Call it when no warp can make progress.
  void faultIfWaiting() const;

 private:
  struct Request {
    Warp* warp;
    const Instruction* in;
    uint32_t registers;
  };

  uint32_t& heldBy(Warp& warp, const Instruction& in, uint32_t registers, bool increases);
  void grantRequests();

  uint32_t atEntry_ = 0;
  std::vector<uint32_t> held_;  // the registers per thread of each warp
  std::array<uint32_t, 4> spare_{};
  std::vector<Request> requests_;
};

}  // namespace ptx
