// A function's basic blocks, and the order in which diverged lanes run them.
#pragma once

#include "ptx/program.h"

namespace ptx {

struct BasicBlock {
  uint32_t begin, end;
  std::vector<uint32_t> successors, predecessors;
};

// Also marks each block's first instruction as a leader.
std::vector<BasicBlock> findBasicBlocks(Function& function);

// Sets each instruction's rank. A basic block ranks after all of its predecessors, back edges
// aside, and a loop's blocks have consecutive ranks. If a warp always runs its path of lowest rank,
// diverged lanes reconverge at the first block that they share, whatever the order of the PTX text.
void rankForReconvergence(const std::vector<BasicBlock>& blocks, Function& function);

}  // namespace ptx
