// Maps the box (tile) that a TMA copy moves to its addresses in shared and global memory.
#pragma once

#include "ptx/memory_model/access.h"
#include "ptx/tensor_map.h"

namespace ptx {

class TensorBox {
 public:
  // Reads the tensor map at a generic address. Faults unless it has `rank` dimensions.
  TensorBox(Warp& warp, const Instruction& in, int lane, uint64_t mapAddress, int rank);

  Type type() const { return map_.type; }
  // Returns the chunks of the box that starts at `corner`. Shared memory holds the box densely,
  // innermost dimension first, with the swizzle applied.
  std::vector<BulkCopy::Chunk> chunksAt(const std::array<int32_t, TensorMap::kMaxRank>& corner,
                                        uint32_t sharedAddress, Use use) const;

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    warp_.fault(FaultKind::IllegalInstruction, in_, lane_, problem);
  }

  Warp& warp_;
  const Instruction& in_;
  int lane_;
  TensorMap map_;
};

}  // namespace ptx
