// The modifiers that the memory instructions share.
#pragma once

#include "ptx/parse/decoder.h"

namespace ptx {

inline Space takeSpace(Decoder& d) {
  if (d.flag("shared::cta")) return Space::Shared;
  if (d.choice({"param::entry", "param::func"}) >= 0) return Space::Param;
  return static_cast<Space>(1 + d.choice({"global", "const", "shared", "local", "param"}));
}

// Sets `mode.space` and `mode.remote`, for an instruction that can access another block's shared
// memory, through .shared::cluster or a generic address.
inline void takeClusterSpace(Decoder& d, Mode& mode) {
  const bool named = d.flag("shared::cluster");
  if (named) d.requireTarget(90);
  mode.space = named ? Space::Shared : takeSpace(d);
  mode.remote = named || mode.space == Space::Generic;
}

// Emits the step that makes a release visible to the cluster's other blocks. It goes before the
// release itself.
void emitClusterRelease(Decoder& d);

// All scopes that are wider than the block are alike here, because only shared memory is checked.
enum class MemoryScope { Absent, Block, Wider };

inline MemoryScope takeScope(Decoder& d) {
  const int scope = d.choice({"cta", "cluster", "gpu", "sys"});
  if (scope == 1) d.requireTarget(90);
  return static_cast<MemoryScope>(std::min(scope, 1) + 1);
}

inline void takeRequiredScope(Decoder& d, bool releases) {
  const MemoryScope scope = takeScope(d);
  d.require(scope != MemoryScope::Absent, "this needs a scope");
  if (releases && scope == MemoryScope::Wider) emitClusterRelease(d);
}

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
