// The modifiers that the memory instructions share.
#pragma once

#include "../parse/decoder.h"

namespace ptx {

inline Space takeSpace(Decoder& d) {
  if (d.flag("shared::cta")) return Space::Shared;
  if (d.choice({"param::entry", "param::func"}) >= 0) return Space::Param;
  return static_cast<Space>(1 + d.choice({"global", "const", "shared", "local", "param"}));
}

// For the instructions that name the shared memory of a cluster, which is one block here.
inline Space takeClusterSpace(Decoder& d) {
  return d.flag("shared::cluster") ? Space::Shared : takeSpace(d);
}

// Every scope holds the block, and memory is always coherent here, so which one it is makes no
// difference.
inline bool takeScope(Decoder& d) { return d.choice({"cta", "gpu", "sys"}) >= 0; }

inline uint8_t takeVectorLength(Decoder& d) { return 1 << (1 + d.choice({"v2", "v4"})); }

// Returns the number of operands that the hints add at the end of the statement.
inline size_t takeLevel2Hints(Decoder& d) {
  if (d.choice({"L2::64B", "L2::128B", "L2::256B"}) >= 0) d.requireTarget(75);
  if (!d.flag("L2::cache_hint")) return 0;
  d.requireTarget(80);
  return 1;
}

}  // namespace ptx
