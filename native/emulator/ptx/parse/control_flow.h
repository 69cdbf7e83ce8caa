// A function's basic blocks, and the order in which diverged lanes run them.
#pragma once

#include "../program.h"

namespace ptx {

struct BasicBlock {
  uint32_t begin, end;
  std::vector<uint32_t> successors, predecessors;
};

// Also marks each block's first instruction as a leader.
std::vector<BasicBlock> findBasicBlocks(Function& function);

// Ranks the blocks so that each follows all that lead to it, and no other block lies among those of
// a loop. Lanes that always run the lowest rank then meet again at the first block that they share,
// however the text is laid out.
void rankForReconvergence(const std::vector<BasicBlock>& blocks, Function& function);

}  // namespace ptx
