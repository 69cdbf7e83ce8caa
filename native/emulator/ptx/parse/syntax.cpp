#include "syntax.h"

#include <charconv>

namespace ptx {
namespace {

constexpr int kMaxExpressionDepth = 64;

template <class T, class... Options>
T readNumber(const Lexer& lexer, std::string_view digits, Options... options) {
  T value{};
  auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, options...);
  if (error != std::errc() || end != digits.data() + digits.size())
    lexer.expected("a number that fits 64 bits");
  return value;
}

Literal numberAt(const Lexer& lexer) {
  std::string_view text = lexer.peek().text;
  char prefix = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
  if (prefix == 'f')
    return {Literal::Kind::Single, readNumber<uint32_t>(lexer, text.substr(2), 16)};
  if (prefix == 'd')
    return {Literal::Kind::Double, readNumber<uint64_t>(lexer, text.substr(2), 16)};
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    return {Literal::Kind::Double, bitCast<uint64_t>(readNumber<double>(lexer, text))};
  }
  if (text.back() == 'U') text.remove_suffix(1);
  int base = prefix == 'x' ? 16 : prefix == 'b' ? 2 : text[0] == '0' ? 8 : 10;
  return {Literal::Kind::Integer,
          readNumber<uint64_t>(lexer, text.substr(base == 16 || base == 2 ? 2 : 0), base)};
}

int precedenceOf(std::string_view op) {
  if (op == "*" || op == "/" || op == "%") return 6;
  if (op == "+" || op == "-") return 5;
  if (op == "<<" || op == ">>") return 4;
  return op == "&" ? 3 : op == "^" ? 2 : op == "|" ? 1 : 0;
}

uint64_t combine(const Lexer& lexer, char op, uint64_t a, uint64_t b) {
  if ((op == '/' || op == '%') && b == 0) lexer.fail("a constant expression divides by zero");
  switch (op) {
    case '*':
      return a * b;
    case '/':
      return b == ~uint64_t{0} ? -a : static_cast<int64_t>(a) / static_cast<int64_t>(b);
    case '%':
      return a % b;
    case '+':
      return a + b;
    case '-':
      return a - b;
    case '<':
      return a << (b & 63);
    case '>':
      return static_cast<int64_t>(a) >> (b & 63);
    case '&':
      return a & b;
    case '^':
      return a ^ b;
    default:
      return a | b;
  }
}

uint64_t integerOf(const Lexer& lexer, Literal literal) {
  if (literal.kind != Literal::Kind::Integer)
    lexer.fail("a floating-point constant stands where an integer must");
  return literal.bits;
}

Literal parseBinary(Lexer& lexer, int weakest, int depth);

Literal parseUnary(Lexer& lexer, int depth) {
  if (depth > kMaxExpressionDepth) lexer.fail("a constant expression is nested too deeply");
  if (lexer.accept("+")) return parseUnary(lexer, depth + 1);
  if (lexer.accept("~"))
    return {Literal::Kind::Integer, ~integerOf(lexer, parseUnary(lexer, depth + 1))};
  if (lexer.accept("-")) {
    Literal value = parseUnary(lexer, depth + 1);
    int signBit = value.kind == Literal::Kind::Single ? 31 : 63;
    value.bits =
        value.kind == Literal::Kind::Integer ? -value.bits : value.bits ^ uint64_t{1} << signBit;
    return value;
  }
  if (lexer.accept("(")) {
    Literal value = parseBinary(lexer, 1, depth + 1);
    lexer.expect(")");
    return value;
  }
  if (lexer.accept("WARP_SZ")) return {Literal::Kind::Integer, 32};
  if (!lexer.at(Token::Kind::Number)) lexer.expected("a number");
  Literal value = numberAt(lexer);
  lexer.next();
  return value;
}

Literal parseBinary(Lexer& lexer, int weakest, int depth) {
  Literal left = parseUnary(lexer, depth);
  for (int precedence; (precedence = precedenceOf(lexer.peek().text)) >= weakest;) {
    char op = lexer.next().text[0];
    uint64_t right = integerOf(lexer, parseBinary(lexer, precedence + 1, depth));
    left.bits = combine(lexer, op, integerOf(lexer, left), right);
  }
  return left;
}

Operand parseScalar(Lexer& lexer) {
  Operand operand;
  operand.negated = lexer.accept("!");
  if (operand.negated || (lexer.at(Token::Kind::Word) && !lexer.at("WARP_SZ"))) {
    operand.name = lexer.word();
    if (lexer.at("+") || lexer.at("-"))
      operand.literal.bits = integerOf(lexer, parseLiteral(lexer));
  } else {
    operand.kind = Operand::Kind::Literal;
    operand.literal = parseLiteral(lexer);
  }
  return operand;
}

Operand parseGroup(Lexer& lexer, Operand::Kind kind, std::string_view closer) {
  Operand group;
  group.kind = kind;
  while (!lexer.accept(closer)) {
    if (!group.items.empty()) lexer.expect(",");
    group.items.push_back(parseScalar(lexer));
  }
  return group;
}

Operand parseScalarOrVector(Lexer& lexer) {
  return lexer.accept("{") ? parseGroup(lexer, Operand::Kind::Vector, "}") : parseScalar(lexer);
}

Operand parseOperand(Lexer& lexer, bool isCall) {
  if (isCall && lexer.accept("(")) return parseGroup(lexer, Operand::Kind::List, ")");
  if (lexer.accept("[")) {
    Operand address = parseScalar(lexer);
    address.kind = Operand::Kind::Address;
    while (lexer.accept(",")) address.items.push_back(parseScalarOrVector(lexer));
    lexer.expect("]");
    return address;
  }
  Operand first = parseScalarOrVector(lexer);
  if (!lexer.accept("|")) return first;
  Operand pair;
  pair.kind = Operand::Kind::Pair;
  pair.items = {first, parseScalar(lexer)};
  return pair;
}

}  // namespace

std::optional<uint64_t> Literal::as(Type type) const {
  if (kind == Kind::Integer) return isFloat(type) ? std::nullopt : std::optional(bits);
  if (type == Type::F32 && kind == Kind::Double)
    return bitCast<uint32_t>(static_cast<float>(bitCast<double>(bits)));
  if (type == Type::F64 && kind == Kind::Single)
    return bitCast<uint64_t>(double{bitCast<float>(uint32_t(bits))});
  bool sameSize = bitsOf(type) == (kind == Kind::Single ? 32 : 64);
  return sameSize && (kBits | kFloats).has(type) ? std::optional(bits) : std::nullopt;
}

Literal parseLiteral(Lexer& lexer) { return parseBinary(lexer, 1, 0); }

uint64_t parseCount(Lexer& lexer, uint64_t limit) {
  uint64_t count = integerOf(lexer, parseLiteral(lexer));
  if (count > limit)
    lexer.fail(std::to_string(count) + " is over the limit of " + std::to_string(limit));
  return count;
}

std::vector<Operand> parseOperands(Lexer& lexer, bool isCall) {
  std::vector<Operand> operands;
  operands.reserve(4);
  while (!lexer.accept(";")) {
    if (!operands.empty() && !lexer.accept(",")) lexer.expected("',' or ';'");
    operands.push_back(parseOperand(lexer, isCall));
  }
  return operands;
}

}  // namespace ptx
