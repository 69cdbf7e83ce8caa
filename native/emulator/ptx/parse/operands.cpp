// How the Decoder resolves operands to slots.
#include "decoder.h"
#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/special_registers.h"

namespace ptx {
namespace {

const Operand kSink{Operand::Kind::Name, false, "_", {}, {}};

uint32_t invert(uint32_t predicate) { return ~predicate; }
uint64_t displace(uint64_t address, uint64_t offset) { return address + offset; }

}  // namespace

void Decoder::operandCount(size_t least, size_t most) const {
  size_t count = statement_->operands.size();
  if (count >= least && count <= most) return;
  fail("this takes " + std::to_string(least) + (most > least ? " to " + std::to_string(most) : "") +
       " operands, not " + std::to_string(count));
}

const Operand& Decoder::operand(size_t index) const {
  require(has(index), "an operand is missing");
  return statement_->operands[index];
}

size_t Decoder::vectorLength(const Operand& operand) const {
  if (operand.kind == Operand::Kind::Vector) return operand.items.size();
  std::optional<Symbol> named = lookUp(operand);
  return named && named->kind == Symbol::Kind::Register ? named->size : 0;
}

// An element of a vector register is an operand with the register's name, and the element's number
// as its only item.
std::vector<Operand> Decoder::elements(const Operand& operand, size_t count) const {
  size_t length = vectorLength(operand);
  if (std::max<size_t>(length, 1) != count)
    fail("an operand must have " + std::to_string(count) + " elements");
  if (length == 0) return {operand};
  if (operand.kind == Operand::Kind::Vector) return operand.items;
  std::vector<Operand> result(count, operand);
  for (size_t i = 0; i < count; ++i) result[i].items.emplace_back().literal.bits = i;
  return result;
}

std::pair<const Operand&, const Operand&> Decoder::pair(size_t index) const {
  const Operand& whole = operand(index);
  if (whole.kind == Operand::Kind::Pair) return {whole.items[0], whole.items[1]};
  return {whole, kSink};
}

std::optional<Symbol> Decoder::lookUp(const Operand& operand) const {
  if (operand.kind != Operand::Kind::Name) return std::nullopt;
  size_t dot = operand.name.find('.');
  std::optional<Symbol> named = scope_->find(operand.name.substr(0, dot));
  if (!named || (dot == std::string_view::npos && operand.items.empty())) return named;
  size_t element = SIZE_MAX;
  if (!operand.items.empty()) {
    element = operand.items[0].literal.bits;
  } else if (operand.name.size() == dot + 2) {
    element = std::min(std::string_view("xyzw").find(operand.name.back()),
                       std::string_view("rgba").find(operand.name.back()));
  }
  if (named->kind != Symbol::Kind::Register || element >= named->size) return std::nullopt;
  return Symbol{Symbol::Kind::Register, named->index + uint32_t(element)};
}

Symbol Decoder::symbol(const Operand& operand, Symbol::Kind kind, const char* what) const {
  std::optional<Symbol> named = lookUp(operand);
  if (named && named->kind == kind) return *named;
  fail((operand.name.empty() ? "an operand" : quoted(operand.name)) + " is not a declared " + what);
}

int Decoder::registerBits(const Operand& operand) const {
  std::optional<Symbol> named = lookUp(operand);
  return named && named->kind == Symbol::Kind::Register ? body_.slotBits[named->index] : 0;
}

uint64_t Decoder::immediate(size_t index) const {
  const Operand& given = operand(index);
  require(given.kind == Operand::Kind::Literal && given.literal.kind == Literal::Kind::Integer,
          "an operand must be an integer constant");
  return given.literal.bits;
}

Slot Decoder::registerOf(const Operand& operand, Type type, bool mayBeWider) const {
  Symbol named = symbol(operand, Symbol::Kind::Register, "register");
  require(named.size == 0 && operand.literal.bits == 0, "an operand must be a single register");
  require(!operand.negated || type == Type::Pred, "only a predicate can be negated");
  int bits = body_.slotBits[named.index];
  if (bits == bitsOf(type) || (mayBeWider && bits > bitsOf(type))) return named.index;
  fail(quoted(operand.name) + " has " + std::to_string(bits) + " bits where " +
       std::to_string(bitsOf(type)) + " are needed");
}

Slot Decoder::addressOf(const Symbol& variable) {
  switch (variable.space) {
    case Space::Param:
      return constant(variable.index);
    case Space::Local:
      return frameConstant(FrameConstant::Kind::FrameOffset, variable.index);
    case Space::Shared:
      return frameConstant(FrameConstant::Kind::SharedVariable, variable.index);
    default:
      return frameConstant(FrameConstant::Kind::GlobalVariable, variable.index);
  }
}

Slot Decoder::source(const Operand& operand, Type type) {
  if (operand.kind == Operand::Kind::Literal) {
    std::optional<uint64_t> value = operand.literal.as(type);
    require(value.has_value(), "a constant does not suit the instruction's type");
    return constant(type == Type::Pred && *value ? kTrue : *value);
  }
  std::optional<Symbol> named = lookUp(operand);
  if (!named && operand.kind == Operand::Kind::Name) {
    if (std::optional<Slot> special = readSpecialRegister(*this, operand.name)) return *special;
  }
  if (named && named->kind == Symbol::Kind::Function)
    return constant(kFunctionWindow + named->index);
  if (named && named->kind == Symbol::Kind::Variable) {
    Slot start = addressOf(*named);
    if (operand.literal.bits == 0) return start;
    return compute(lanewise<displace>, Type::U64, {start, constant(operand.literal.bits)});
  }
  Slot slot = registerOf(operand, type, false);
  return operand.negated ? compute(lanewise<invert>, Type::Pred, {slot}) : slot;
}

Slot Decoder::destination(const Operand& operand, Type type) {
  require(!operand.negated, "a destination cannot be negated");
  return operand.name == kSink.name ? temporary(type) : registerOf(operand, type, false);
}

Slot Decoder::wideSource(const Operand& operand, Type type) {
  return registerBits(operand) ? registerOf(operand, type, true) : source(operand, type);
}

Slot Decoder::wideDestination(const Operand& operand, Type type) {
  if (!registerBits(operand)) return destination(operand, type);
  Slot slot = registerOf(operand, type, true);
  if (body_.slotBits[slot] < 64 || bitsOf(type) == 64) return slot;
  extensions_.push_back({temporary(Type::B32), slot, isSigned(type)});
  return extensions_.back().from;
}

Address Decoder::address(const Operand& given, Mode& mode) {
  require(given.kind == Operand::Kind::Address && given.items.empty(),
          "an operand must be an address in brackets");
  auto offset = static_cast<int64_t>(given.literal.bits);
  mode.wideAddress = true;
  if (given.name.empty()) return {constant(0), offset};

  Operand base{Operand::Kind::Name, given.negated, given.name, {}, {}};
  if (int bits = registerBits(base)) {
    if (mode.space == Space::Param && !function_.isKernel) mode.space = Space::Local;
    mode.wideAddress = bits == 64 || mode.space == Space::Generic || mode.space == Space::Global;
    return {registerOf(base, mode.wideAddress ? Type::U64 : Type::U32, false), offset};
  }
  Symbol variable = symbol(base, Symbol::Kind::Variable, "register or variable");
  bool inFrame = mode.space == Space::Param && variable.space == Space::Local;
  require(inFrame || mode.space == variable.space || mode.space == Space::Generic,
          "the variable is in another state space");
  mode.space = variable.space;
  return {addressOf(variable), offset};
}

}  // namespace ptx
