// %tid, %ctaid, %clock and the like.
#pragma once

#include "../program.h"

namespace ptx {

class Decoder;

// Emits a step that reads the register into a temporary, if there is a special register of that
// name.
std::optional<Slot> readSpecialRegister(Decoder& d, std::string_view name);

}  // namespace ptx
