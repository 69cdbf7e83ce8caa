// The atomic updates of atom, red and cp.reduce.async.bulk. They are atomic on the host too, since
// launches on other threads may share the memory.
#pragma once

#include "../program.h"

namespace ptx {

// A mode's variant.
enum Operation : uint8_t {
  kAnd,
  kOr,
  kXor,
  kExchange,
  kSwapIfEqual,
  kAdd,
  kIncrement,
  kDecrement,
  kMin,
  kMax
};

struct Update {
  uint64_t old, next;
};

// Updates one value of the mode's type.
Update updateAtomically(const Mode& mode, bool shared, uint8_t* location, uint64_t b, uint64_t c);

// Updates each of the values in this many bytes of global memory.
void reduceInto(const Mode& mode, uint8_t* global, const uint8_t* values, uint32_t bytes);

}  // namespace ptx
