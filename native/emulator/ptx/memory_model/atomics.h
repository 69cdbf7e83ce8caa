// The atomic updates of atom, red and cp.reduce.async.bulk. They are atomic on the host too, since
// launches on other threads may share the memory.
#pragma once

#include "ptx/program.h"

namespace ptx {

// The operation, as `mode.variant` holds it.
enum Operation : uint8_t {
  kAnd,
  kOr,
  kXor,
  kExchange,
  kCompareAndSwap,
  kAdd,
  kIncrement,
  kDecrement,
  kMin,
  kMax
};

struct Update {
  uint64_t old, next;
};

// Updates one value of `mode.type`, and returns the old and the new value.
Update updateAtomically(const Mode& mode, bool shared, uint8_t* location, uint64_t b, uint64_t c);

// Reduces each element of `values` into the matching element of global memory.
void reduceInto(const Mode& mode, uint8_t* global, const uint8_t* values, uint32_t bytes);

}  // namespace ptx
