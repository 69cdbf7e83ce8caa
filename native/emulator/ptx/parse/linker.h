// What can be settled only when the whole module has been read.
#pragma once

#include "../program.h"

namespace ptx {

// Checks that each direct call can be made, and lays out each kernel's shared memory.
void link(Program& program);

// Why the call cannot reach the function, or nothing if it can.
std::optional<std::string> callProblem(const CallSite& call, const Function& callee);

}  // namespace ptx
