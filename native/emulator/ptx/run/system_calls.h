// The functions that a module may declare without defining: __assertfail and vprintf.
#pragma once

#include "../program.h"

namespace ptx {

// Null unless the declaration has the name and the parameters of one of them.
SystemCall findSystemCall(const Function& declared);

}  // namespace ptx
