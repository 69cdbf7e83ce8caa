// The functions that a module may declare without defining: __assertfail and vprintf.
#pragma once

#include "ptx/program.h"

namespace ptx {

// Returns the built-in function with the declaration's name and parameter sizes, or null.
SystemCall findSystemCall(const Function& declared);

}  // namespace ptx
