// The registers that setmaxnreg moves between a block's warps. A block never has more than it was
// given at entry, and each of an SM's four quarters keeps those of one warp in every warpgroup.
#pragma once

#include <array>
#include <vector>

#include "../program.h"

namespace ptx {

// What ptxas gives each thread of a kernel that uses setmaxnreg, or 0 if nothing sets a limit.
uint32_t registersAtEntry(const Kernel& kernel);

class RegisterPool {
 public:
  void reset(const Kernel& kernel, size_t warps);
  // Blocks the warp until there are enough.
  void increase(Warp& warp, const Instruction& in, uint32_t registers);
  void decrease(Warp& warp, const Instruction& in, uint32_t registers);
  // For when nothing else can happen.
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
  std::vector<uint32_t> held_;  // by a thread of each warp
  std::array<uint32_t, 4> spare_{};
  std::vector<Request> requests_;
};

}  // namespace ptx
