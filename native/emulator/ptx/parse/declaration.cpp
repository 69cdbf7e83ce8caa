#include "declaration.h"

#include <algorithm>
#include <cstring>

#include "syntax.h"

namespace ptx {
namespace {

constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 31;
constexpr size_t kMaxDimensions = 16;

uint32_t parseAlignment(Lexer& lexer) {
  auto alignment = static_cast<uint32_t>(parseCount(lexer, 1 << 20));
  if (__builtin_popcount(alignment) != 1)
    lexer.fail(".align " + std::to_string(alignment) + " is not a power of two");
  return alignment;
}

class InitializerParser {
 public:
  InitializerParser(Lexer& lexer, const Scope& scope, const Declaration& declaration)
      : lexer_(lexer),
        scope_(scope),
        type_(declaration.element.type),
        extents_(declaration.extents) {
    if (declaration.element.count > 1) extents_.push_back(declaration.element.count);
  }

  Initializer parse() {
    parseLevel(0, 0);
    return std::move(result_);
  }

 private:
  void parseLevel(size_t level, uint64_t offset) {
    if (level == extents_.size()) return parseValue(offset);
    uint64_t stride = bytesOf(type_), index = 0;
    for (size_t inner = level + 1; inner < extents_.size(); ++inner) stride *= extents_[inner];
    lexer_.expect("{");
    do {
      if (extents_[level] != 0 && index == extents_[level])
        lexer_.fail("there are more initial values than elements");
      parseLevel(level + 1, offset + stride * index++);
    } while (lexer_.accept(","));
    lexer_.expect("}");
  }

  void parseValue(uint64_t offset) {
    if (offset >= kMaxVariableBytes) lexer_.fail("the variable is over the limit of 2 GiB");
    result_.bytes.resize(offset + bytesOf(type_));
    if (lexer_.at(Token::Kind::Word)) return parseAddress(offset, bytesOf(type_), 0);
    std::optional<uint64_t> value = parseLiteral(lexer_).as(type_);
    if (!value) lexer_.fail("the initial value does not suit the variable's type");
    if (*value != 0 && lexer_.accept("(")) {  // as in 0xFF00(address), which picks one byte
      parseAddress(offset, 1, __builtin_ctzll(*value));
      lexer_.expect(")");
    } else {
      std::memcpy(&result_.bytes[offset], &*value, bytesOf(type_));
    }
  }

  void parseAddress(uint64_t offset, int size, int shift) {
    bool generic = lexer_.accept("generic");
    if (generic) lexer_.expect("(");
    std::string_view name = lexer_.word();
    if (generic) lexer_.expect(")");
    uint64_t addend = lexer_.at("+") ? parseLiteral(lexer_).bits : 0;
    std::optional<Symbol> symbol = scope_.find(name);
    if (symbol && symbol->kind == Symbol::Kind::Function) {
      uint64_t value = (kFunctionWindow + symbol->index) >> shift;
      std::memcpy(&result_.bytes[offset], &value, size);
    } else if (symbol && (symbol->space == Space::Global || symbol->space == Space::Const)) {
      result_.relocations.push_back({offset, addend, symbol->index, size, shift});
    } else {
      lexer_.fail(quoted(name) + " is not a function, or a global or constant variable");
    }
  }

  Lexer& lexer_;
  const Scope& scope_;
  Type type_;
  std::vector<uint64_t> extents_;
  Initializer result_;
};

}  // namespace

ElementType parseElementType(Lexer& lexer) {
  ElementType element;
  std::optional<Type> type;
  while (lexer.at(Token::Kind::Directive)) {
    if (lexer.accept(".align")) {
      element.alignment = parseAlignment(lexer);
    } else if (lexer.at(".v2") || lexer.at(".v4")) {
      element.count = lexer.next().text[2] - '0';
    } else if (lexer.accept(".ptr")) {  // describes what the parameter points to, not the parameter
      if (lexer.at(".global") || lexer.at(".shared") || lexer.at(".const") || lexer.at(".local"))
        lexer.next();
      if (lexer.accept(".align")) parseAlignment(lexer);
    } else if (!type && (type = typeNamed(lexer.peek().text.substr(1)))) {
      lexer.next();
    } else {
      lexer.fail("unknown or unsupported " + quoted(lexer.peek().text) + " in a declaration");
    }
  }
  if (!type) lexer.expected("a type");
  element.type = *type;
  if (element.alignment == 0) element.alignment = std::max(1u, bytesOf(*type) * element.count);
  return element;
}

Declaration parseDeclarator(Lexer& lexer, const ElementType& element) {
  if (element.type == Type::Pred) lexer.fail("only a register can be a predicate");
  Declaration declaration{
      lexer.word(), element, {}, uint64_t{element.count} * bytesOf(element.type)};
  while (lexer.accept("[")) {
    if (declaration.extents.size() == kMaxDimensions)
      lexer.fail("an array has too many dimensions");
    declaration.extents.push_back(lexer.at("]") ? 0 : parseCount(lexer, kMaxVariableBytes));
    declaration.size *= declaration.extents.back();
    if (declaration.size > kMaxVariableBytes)
      lexer.fail(quoted(declaration.name) + " is over the limit of 2 GiB");
    lexer.expect("]");
  }
  return declaration;
}

Initializer parseInitializer(Lexer& lexer, const Scope& scope, Declaration& declaration) {
  Initializer initializer = InitializerParser(lexer, scope, declaration).parse();
  if (declaration.size == 0) declaration.size = initializer.bytes.size();
  return initializer;
}

}  // namespace ptx
