// The modifiers that the memory instructions share.
#pragma once

#include "ptx/parse/decoder.h"

namespace ptx {

inline Space takeSpace(Decoder& d) {
  if (d.flag("shared::cta")) return Space::Shared;
  if (d.choice({"param::entry", "param::func"}) >= 0) return Space::Param;
  return static_cast<Space>(1 + d.choice({"global", "const", "shared", "local", "param"}));
}

// Also accepts .shared::cluster, which is the same as .shared::cta because a cluster is always one
// block here.
inline Space takeClusterSpace(Decoder& d) {
  return d.flag("shared::cluster") ? Space::Shared : takeSpace(d);
}

// Consumes a scope, and returns whether there was one. Which scope makes no difference: each
// includes the whole block, and memory is always coherent here.
inline bool takeScope(Decoder& d) { return d.choice({"cta", "gpu", "sys"}) >= 0; }

inline uint8_t takeVectorLength(Decoder& d) { return 1 << (1 + d.choice({"v2", "v4"})); }

// Consumes .L2::cache_hint, and checks its policy, which is the statement's last operand. Returns
// the number of operands that this adds.
inline size_t takeCachePolicy(Decoder& d) {
  if (!d.flag("L2::cache_hint")) return 0;
  d.requireTarget(80);
  size_t last = 0;
  while (d.has(last + 1)) ++last;
  d.source(last, Type::B64);
  return 1;
}

// Like takeCachePolicy, and also consumes a prefetch size.
inline size_t takeL2Hints(Decoder& d) {
  if (d.choice({"L2::64B", "L2::128B", "L2::256B"}) >= 0) d.requireTarget(75);
  return takeCachePolicy(d);
}

}  // namespace ptx
