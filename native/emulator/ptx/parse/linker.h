// The checks and the layout that need the whole module to have been parsed.
#pragma once

#include "ptx/program.h"

namespace ptx {

// Checks each direct call against its callee, and lays out each kernel's shared memory.
void link(Program& program);

// Why the call site cannot call this function. Empty if it can.
std::optional<std::string> callProblem(const CallSite& call, const Function& callee);

}  // namespace ptx
