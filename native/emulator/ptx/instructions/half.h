// What comparisons and atomics share with half-precision arithmetic.
#pragma once

#include "ptx/program.h"

namespace ptx {

// The lower (0) or upper (1) element of a register of `mode.type`, after .ftz.
double halfValue(const Mode& mode, uint32_t bits, int half);

uint32_t addHalves(Type type, uint32_t a, uint32_t b);

}  // namespace ptx
