// The names declared in a module, a function or a pair of braces.
#pragma once

#include <unordered_map>

#include "lexer.h"
#include "ptx/types.h"

namespace ptx {

struct Symbol {
  enum class Kind : uint8_t { Register, Variable, Label, BranchTable, Function, Prototype };
  Kind kind = Kind::Register;
  // A register's number, a label's statement index, or the offset of a parameter or local variable.
  // For other symbols, an index into the program's or the body's list of that kind.
  uint32_t index = 0;
  Space space = Space::Generic;  // the .param variables of calls and functions count as local
  uint32_t size = 0;             // a variable's bytes, or a vector register's elements
};

class Scope {
 public:
  explicit Scope(const Scope* parent = nullptr) : parent_(parent) {}

  void declare(const Lexer& lexer, std::string_view name, Symbol symbol) {
    if (!names_.emplace(name, symbol).second) lexer.fail(quoted(name) + " is declared twice");
  }

  // Declares prefix<count>, whose registers are numbered from `first`.
  void declareRange(const Lexer& lexer, std::string_view prefix, uint32_t first, uint32_t count) {
    if (!ranges_.emplace(prefix, Range{first, count}).second)
      lexer.fail(quoted(prefix) + " is declared twice");
  }

  std::optional<Symbol> find(std::string_view name) const {
    size_t digits = name.find_last_not_of("0123456789") + 1;
    bool numbered = digits < name.size() && name.size() - digits < 9;
    uint32_t number = 0;
    for (char digit : name.substr(digits)) number = number * 10 + (digit - '0');
    for (const Scope* scope = this; scope; scope = scope->parent_) {
      if (auto named = scope->names_.find(name); named != scope->names_.end()) return named->second;
      auto range = scope->ranges_.find(name.substr(0, digits));
      if (numbered && range != scope->ranges_.end() && number < range->second.count) {
        return Symbol{Symbol::Kind::Register, range->second.first + number};
      }
    }
    return std::nullopt;
  }

 private:
  struct Range {
    uint32_t first, count;
  };

  const Scope* parent_;
  std::unordered_map<std::string_view, Symbol> names_;
  std::unordered_map<std::string_view, Range> ranges_;
};

}  // namespace ptx
