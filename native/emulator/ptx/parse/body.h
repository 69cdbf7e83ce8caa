// A function's body between parsing and decoding.
#pragma once

#include <deque>

#include "ptx/program.h"
#include "scope.h"
#include "syntax.h"

namespace ptx {

struct Body {
  struct Entry {
    Statement statement;
    const Scope* scope;
  };
  struct LabelList {
    std::vector<std::string_view> labels;
    const Scope* scope;
    int line;
  };

  std::deque<Scope> scopes;
  std::vector<Entry> entries;
  std::vector<LabelList> branchTables;
  std::vector<uint8_t> slotBits;  // the width of each register, or 0 for a FrameConstant
  int lastLine = 0;
};

// Decodes every statement, then orders the code for reconvergence and allocates its registers.
void decodeBody(const Program& program, Body& body, Function& function);

}  // namespace ptx
