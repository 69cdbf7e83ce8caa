// Packs a function's thousands of virtual registers into few rows, so that a warp's registers stay
// in the host's cache.
#pragma once

#include "control_flow.h"

namespace ptx {

// Rewrites every slot in the function as a row. A register that may be read before it is written is
// live from the entry, so it keeps its poison. A temporary is read only under the guard that it was
// written under.
void allocateRegisters(const std::vector<BasicBlock>& blocks, const std::vector<uint8_t>& slotBits,
                       const std::vector<bool>& temporaries, Function& function);

// Lists each step's accesses to the registers of wgmma. It must come first, since rows are shared.
void watchProductRegisters(const std::vector<uint8_t>& slotBits, Function& function);

}  // namespace ptx
