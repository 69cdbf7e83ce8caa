// Declarations of variables and parameters, and their initial values.
#pragma once

#include "ptx/program.h"
#include "scope.h"

namespace ptx {

// What follows the state space, up to the first name.
struct ElementType {
  Type type = Type::B8;
  uint32_t count = 1;  // the vector length
  uint32_t alignment = 0;
};

struct Declaration {
  std::string_view name;
  ElementType element;
  // The array's dimensions. The first is 0 if the declaration leaves it out.
  std::vector<uint64_t> extents;
  uint64_t size = 0;
};

ElementType parseElementType(Lexer& lexer);

Declaration parseDeclarator(Lexer& lexer, const ElementType& element);

// Reads what follows "=", and gives the declaration a size if it had none.
Initializer parseInitializer(Lexer& lexer, const Scope& scope, Declaration& declaration);

}  // namespace ptx
