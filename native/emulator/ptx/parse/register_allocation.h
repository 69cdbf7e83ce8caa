// Packs a function's thousands of virtual registers into few rows, so that a warp's registers stay
// in the host's cache.
#pragma once

#include "control_flow.h"

namespace ptx {

// Replaces every slot in the function with the index of a row. A register that may be read before
// it is written is live from the function's entry, so it keeps its initial NaN. A guarded write to
// a temporary counts as a full write, because a temporary is read only under the same guard.
void allocateRegisters(const std::vector<BasicBlock>& blocks, const std::vector<uint8_t>& slotBits,
                       const std::vector<bool>& temporaries, Function& function);

// Lists each step's accesses to the registers that any wgmma uses. Call it before
// allocateRegisters, after which several registers share a row.
void listWgmmaUses(const std::vector<uint8_t>& slotBits, Function& function);

}  // namespace ptx
