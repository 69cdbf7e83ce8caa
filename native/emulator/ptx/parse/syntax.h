// Instructions as they are written, before any name in them is resolved.
#pragma once

#include <vector>

#include "lexer.h"
#include "ptx/types.h"

namespace ptx {

struct Literal {
  enum class Kind : uint8_t { Integer, Single, Double };
  Kind kind = Kind::Integer;
  uint64_t bits = 0;

  // The literal's bits as a value of the type. Empty if it cannot be of that type.
  std::optional<uint64_t> as(Type type) const;
};

struct Operand {
  enum class Kind : uint8_t {
    Name,  // name, name+offset or !name
    Literal,
    Address,  // [name+offset] or [offset], and any further items after commas
    Vector,   // {items}
    List,     // (items)
    Pair,     // item|item
  };
  Kind kind = Kind::Name;
  bool negated = false;
  std::string_view name;
  Literal literal;  // the value of a literal, or the offset
  std::vector<Operand> items;
};

struct Statement {
  int line = 0;
  std::optional<Operand> guard;
  std::string_view opcode;  // with its modifiers
  std::vector<Operand> operands;
};

// A constant expression.
Literal parseLiteral(Lexer& lexer);

// A constant expression that must be an integer from 0 to the limit.
uint64_t parseCount(Lexer& lexer, uint64_t limit);

// What follows the opcode, up to and including the semicolon. In a call, parentheses hold lists.
std::vector<Operand> parseOperands(Lexer& lexer, bool isCall);

}  // namespace ptx
