// What the driver stand-in keeps in the 128 opaque bytes of a CUtensorMap, for the interpreter.
#pragma once

#include <cstdint>

#include "types.h"

namespace ptx {

struct TensorMap {
  static constexpr uint32_t kBytes = 128, kAlignment = 64, kMostRank = 5;
  static constexpr uint64_t kMagic = 0x70616D726F736E74;

  // A valid map may ask for what no reference case settles. Using it is then a fault.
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
  uint64_t extents[kMostRank] = {};  // innermost first
  uint64_t strides[kMostRank] = {};  // in bytes; the first is an element's size
  uint16_t box[kMostRank] = {};
  uint8_t rank = 0;
  uint8_t swizzleBytes = 16;  // 16 is no swizzle
  Type type = Type::U8;
  Unemulated unemulated = Unemulated::Nothing;
};
static_assert(sizeof(TensorMap) <= TensorMap::kBytes);

// TMA and wgmma both swizzle an address in shared memory, not an offset in a tile: the index of its
// 16-byte chunk is XORed with that of its 128-byte line, in as many bits as the span has.
constexpr uint32_t swizzled(uint32_t address, uint32_t swizzleBytes) {
  return address ^ (address >> 3 & (swizzleBytes - 16));
}

}  // namespace ptx
