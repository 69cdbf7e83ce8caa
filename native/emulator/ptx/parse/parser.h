// Reads a module's directives, declarations and function bodies.
#pragma once

#include "ptx/program.h"

namespace ptx {

// Fills in a program from its text. Throws ParseError.
void parseProgram(Program& program);

}  // namespace ptx
