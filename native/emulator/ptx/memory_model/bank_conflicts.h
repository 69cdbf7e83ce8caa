// Shared memory has 32 banks, each 4 bytes wide. A bank serves one word in each pass.
#pragma once

#include <algorithm>

#include "ptx/lanes.h"

namespace ptx {

// Returns the extra passes that a warp's access needs because of bank conflicts. The access is
// split into phases of 128 bytes, and each needs one pass at least. A phase is the whole warp at up
// to 4 bytes a lane, half of it at 8 bytes, and a quarter at 16. Lanes that access the same word do
// not conflict.
inline uint32_t countBankConflicts(const Row& offsets, Mask active, uint32_t size) {
  const int shift = size <= 4 ? 2 : __builtin_ctz(size);
  const int width = 128 >> shift;
  uint32_t conflicts = 0;
  for (int first = 0; first < kLanes; first += width) {
    uint32_t units[kLanes];
    int count = 0;
    Mask used = 0, collided = 0;
    for (int lane : Lanes(active & kAllLanes >> (kLanes - width) << first)) {
      uint32_t unit = offsets[lane] >> shift;
      Mask bank = laneBit(unit & (width - 1));
      if ((used & bank) && std::find(units, units + count, unit) != units + count) continue;
      collided |= used & bank;
      used |= bank;
      units[count++] = unit;
    }
    if (!collided) continue;
    uint8_t passes[kLanes] = {};
    for (int i = 0; i < count; ++i) ++passes[units[i] & (width - 1)];
    conflicts += *std::max_element(passes, passes + width) - 1;
  }
  return conflicts;
}

}  // namespace ptx
