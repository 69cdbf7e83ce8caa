// Where the box of a tensor map lies, in shared and in global memory.
#pragma once

#include "../tensor_map.h"
#include "memory.h"

namespace ptx {

class TensorBox {
 public:
  // Reads the map at a generic address, for an instruction with this many coordinates.
  TensorBox(Warp& warp, const Instruction& in, int lane, uint64_t mapAddress, int rank);

  Type type() const { return map_.type; }
  // Shared memory holds the box densely, innermost dimension first, and then swizzled.
  std::vector<BulkCopy::Chunk> chunksAt(const std::array<int32_t, TensorMap::kMostRank>& corner,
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
