// %tid, %ctaid, %clock and the like.
#pragma once

#include "ptx/program.h"

namespace ptx {

class Decoder;

// If `name` is a special register, emits a step that reads it into a temporary, and returns that
// temporary.
std::optional<Slot> readSpecialRegister(Decoder& d, std::string_view name);

}  // namespace ptx
