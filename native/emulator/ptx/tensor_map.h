// What the driver stand-in keeps in the 128 opaque bytes of a CUtensorMap, for the interpreter.
#pragma once

#include <cstdint>

#include "types.h"

namespace ptx {

struct TensorMap {
  static constexpr uint32_t kBytes = 128, kAlignment = 64, kMaxRank = 5;
  static constexpr uint64_t kMagic = 0x70616D726F736E74;

  // Features of a valid map that are not emulated, because no reference result shows what hardware
  // does. A copy that uses such a map faults.
  enum class Unemulated : uint8_t {
    Nothing,
    Interleave,
    ElementStrides,
    NanFill,
    Tf32,
    NarrowRows
  };

  uint64_t magic = kMagic;
  uint64_t address = 0;
  uint64_t extents[kMaxRank] = {};  // innermost first
  uint64_t strides[kMaxRank] = {};  // in bytes; the first is an element's size
  uint16_t box[kMaxRank] = {};
  uint8_t rank = 0;
  uint8_t swizzleBytes = 16;  // 16 is no swizzle
  Type type = Type::U8;
  Unemulated unemulated = Unemulated::Nothing;
};
static_assert(sizeof(TensorMap) <= TensorMap::kBytes);

// Applies the swizzle of TMA and wgmma. Both swizzle the address in shared memory, not the offset
// in a tile: the index of the 16-byte chunk is XORed with the index of the 128-byte line, in the
// low 1, 2 or 3 bits for a swizzle of 32, 64 or 128 bytes.
constexpr uint32_t swizzled(uint32_t address, uint32_t swizzleBytes) {
  return address ^ (address >> 3 & (swizzleBytes - 16));
}

}  // namespace ptx
