// Integer arithmetic, with its carry chains.
#include <algorithm>

#include "lanewise.h"
#include "opcodes.h"
#include "ptx/parse/decoder.h"

namespace ptx {
namespace {

constexpr TypeSet kWords{Type::U32, Type::S32};
constexpr TypeSet kCarryTypes = kWords | TypeSet{Type::U64, Type::S64};

enum Part { kLow, kHigh, kWide };

template <class T>
using Twice =
    std::conditional_t<std::is_signed_v<T>,
                       std::conditional_t<sizeof(T) == 8, __int128_t,
                                          std::conditional_t<sizeof(T) == 4, int64_t, int32_t>>,
                       std::conditional_t<sizeof(T) == 8, __uint128_t,
                                          std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>>>;

// clang-format off
template <class U> U add(U a, U b) { return a + b; }
template <class U> U subtract(U a, U b) { return a - b; }
template <class U> U multiplyLow(U a, U b) { return a * b; }
template <class T> T multiplyHigh(T a, T b) { return static_cast<T>(Twice<T>{a} * b >> 8 * sizeof(T)); }
template <class T> Twice<T> multiplyWide(T a, T b) { return Twice<T>{a} * b; }
template <class T> T minimum(T a, T b) { return a < b ? a : b; }
template <class T> T maximum(T a, T b) { return a < b ? b : a; }
template <class T> T distance(T a, T b) { return static_cast<T>(uint64_t(maximum(a, b)) - uint64_t(minimum(a, b))); }
// The manual leaves division by zero unspecified.
template <class T> T divide(T a, T b) { return b == 0 ? T(-1) : static_cast<T>(Twice<T>{a} / b); }
template <class T> T remainder(T a, T b) { return b == 0 ? T(-1) : static_cast<T>(Twice<T>{a} % b); }

template <class U> U addWithCarry(U a, U b, uint32_t carry) { return a + b + (carry & 1); }
template <class U> U subtractWithBorrow(U a, U b, uint32_t borrow) { return a - b - (borrow & 1); }
template <class U> uint32_t carryOut(U a, U b, uint32_t carry) { return carry & 1 ? U(a + b + 1) <= a : U(a + b) < a; }
template <class U> uint32_t borrowOut(U a, U b, uint32_t borrow) { return borrow & 1 ? a <= b : a < b; }
// clang-format on

int32_t saturated(int64_t value) {
  return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}
int32_t addSaturating(int32_t a, int32_t b) { return saturated(int64_t{a} + b); }
int32_t subtractSaturating(int32_t a, int32_t b) { return saturated(int64_t{a} - b); }

int64_t field(uint32_t value, int first, int bits, Type type) {
  uint32_t top = value << (32 - first - bits);
  return isSigned(type) ? int64_t{static_cast<int32_t>(top) >> (32 - bits)}
                        : int64_t{top >> (32 - bits)};
}

uint32_t multiply24(const Mode& mode, uint32_t a, uint32_t b) {
  return static_cast<uint32_t>(field(a, 0, 24, mode.type) * field(b, 0, 24, mode.type) >>
                               16 * mode.variant);
}

// dp4a and dp2a: adds to c the dot product of the `mode.count` elements of a with as many bytes of
// b, starting at byte `mode.variant`.
uint32_t dotProduct(const Mode& mode, uint32_t a, uint32_t b, uint32_t c) {
  int bits = 32 / mode.count;
  for (int i = 0; i < mode.count; ++i) {
    c += field(a, bits * i, bits, mode.type) * field(b, 8 * (mode.variant + i), 8, mode.sourceType);
  }
  return c;
}

// Emits the addition or subtraction of add, sub and mad, with or without a carry.
void emitSum(Decoder& d, Type type, bool subtracts, bool carriesIn, Slot a, Slot b) {
  Slot result = d.destination(0, type);
  bool carriesOut = d.flag("cc");
  if (!carriesIn && !carriesOut) {
    Handler handler =
        subtracts ? PTX_HANDLER(byWidth, type, subtract) : PTX_HANDLER(byWidth, type, add);
    if (type == Type::S32 && d.flag("sat"))
      handler = subtracts ? lanewise<subtractSaturating> : lanewise<addSaturating>;
    d.emit(handler, {result}, {a, b});
    return;
  }
  d.require(kCarryTypes.has(type), "a carry needs a type of 32 or 64 bits");
  Slot carry =
      carriesIn ? d.compute(copyHandler(Type::B32), Type::B32, {d.carry()}) : d.constant(0);
  if (carriesOut) {
    d.emit(subtracts ? PTX_HANDLER(byWidth, type, borrowOut) : PTX_HANDLER(byWidth, type, carryOut),
           {d.carry()}, {a, b, carry});
  }
  d.emit(subtracts ? PTX_HANDLER(byWidth, type, subtractWithBorrow)
                   : PTX_HANDLER(byWidth, type, addWithCarry),
         {result}, {a, b, carry});
}

void decodeSum(Decoder& d) {
  Type type = d.type(kIntegers);
  d.operandCount(3);
  emitSum(d, type, d.opcode()[0] == 's', d.opcode().back() == 'c', d.source(1, type),
          d.source(2, type));
}

Handler productHandler(Decoder& d, Type type, int part) {
  if (part == kHigh) return PTX_HANDLER(byInteger, type, multiplyHigh);
  if (part == kLow)
    return bitsOf(type) == 64 ? lanewise<multiplyLow<uint64_t>>
                              : withWidestSimd<lanewise<multiplyLow<uint32_t>>>();
  d.require(bitsOf(type) < 64, ".wide needs a type of 16 or 32 bits");
  if (bitsOf(type) == 16)
    return isSigned(type) ? lanewise<multiplyWide<int16_t>> : lanewise<multiplyWide<uint16_t>>;
  return isSigned(type) ? withWidestSimd<lanewise<multiplyWide<int32_t>>>()
                        : lanewise<multiplyWide<uint32_t>>;
}

// mul, mad and madc.
void decodeProduct(Decoder& d) {
  Type type = d.type(kIntegers);
  int part = d.requiredChoice({"lo", "hi", "wide"});
  Type result = part == kWide ? untyped(2 * bitsOf(type)) : type;
  Handler handler = productHandler(d, type, part);
  if (d.opcode() == "mul") {
    d.emitSimple(handler, result, {type, type});
    return;
  }
  d.operandCount(4);
  d.require(part == kHigh || !d.flag("sat"), ".sat needs .hi");
  Slot product = d.compute(handler, result, {d.source(1, type), d.source(2, type)});
  emitSum(d, result, false, d.opcode() == "madc", product, d.source(3, result));
}

void decodeProduct24(Decoder& d) {
  Mode mode;
  Type type = mode.type = d.type(kWords);
  mode.variant = d.requiredChoice({"lo", "hi"});
  if (d.opcode() == "mul24") {
    d.emitSimple(lanewise<multiply24>, type, {type, type}, mode);
    return;
  }
  d.operandCount(4);
  d.require(mode.variant == kHigh || !d.flag("sat"), ".sat needs .hi");
  Slot product =
      d.compute(lanewise<multiply24>, type, {d.source(1, type), d.source(2, type)}, mode);
  emitSum(d, type, false, false, product, d.source(3, type));
}

void decodeSumOfDifferences(Decoder& d) {
  Type type = d.type(kIntegers);
  d.operandCount(4);
  Slot difference = d.compute(PTX_HANDLER(byInteger, type, distance), type,
                              {d.source(1, type), d.source(2, type)});
  d.emit(PTX_HANDLER(byWidth, type, add), {d.destination(0, type)},
         {difference, d.source(3, type)});
}

void decodeDivision(Decoder& d) {
  Type type = d.type(kIntegers);
  d.emitSimple(d.opcode() == "div" ? PTX_HANDLER(byInteger, type, divide)
                                   : PTX_HANDLER(byInteger, type, remainder),
               type, {type, type});
}

void decodeExtremum(Decoder& d) {
  Type type = d.type(kIntegers);
  d.emitSimple(d.opcode() == "min" ? PTX_HANDLER(byInteger, type, minimum)
                                   : PTX_HANDLER(byInteger, type, maximum),
               type, {type, type});
}

void decodeSign(Decoder& d) {
  Type type = d.type(kSigned);
  d.operandCount(2);
  d.emit(d.opcode() == "abs" ? PTX_HANDLER(byInteger, type, distance)
                             : PTX_HANDLER(byWidth, type, subtract),
         {d.destination(0, type)}, {d.constant(0), d.source(1, type)});
}

void decodeDotProduct(Decoder& d) {
  Mode mode;
  mode.type = d.type(kWords);
  mode.sourceType = d.type(kWords);
  mode.count = d.opcode() == "dp4a" ? 4 : 2;
  if (mode.count == 2) mode.variant = 2 * d.requiredChoice({"lo", "hi"});
  d.emitSimple(lanewise<dotProduct>, Type::B32, {Type::B32, Type::B32, Type::B32}, mode);
}

}  // namespace

void addIntegerArithmetic(Opcodes& opcodes) {
  for (auto name : {"add", "sub", "addc", "subc"}) opcodes.add(name, kIntegers, decodeSum);
  for (auto name : {"mul", "mad", "madc"}) opcodes.add(name, kIntegers, decodeProduct);
  for (auto name : {"mul24", "mad24"}) opcodes.add(name, decodeProduct24);
  for (auto name : {"div", "rem"}) opcodes.add(name, kIntegers, decodeDivision);
  for (auto name : {"min", "max"}) opcodes.add(name, kIntegers, decodeExtremum);
  for (auto name : {"abs", "neg"}) opcodes.add(name, kIntegers, decodeSign);
  for (auto name : {"dp4a", "dp2a"}) opcodes.add(name, decodeDotProduct);
  opcodes.add("sad", decodeSumOfDifferences);
}

}  // namespace ptx
