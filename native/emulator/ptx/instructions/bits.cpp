// Logic, shifts and bit fields.
#include <algorithm>

#include "lanewise.h"
#include "opcodes.h"
#include "ptx/parse/decoder.h"

namespace ptx {
namespace {

constexpr Type kWord = Type::B32;
constexpr TypeSet kLongBits{Type::B32, Type::B64};
constexpr TypeSet kLongIntegers{Type::U32, Type::S32, Type::U64, Type::S64};

enum Overflow { kClamp, kWrap };

template <class T>
constexpr uint32_t kWidth = 8 * sizeof(T);

// clang-format off
template <class U> U bitAnd(U a, U b) { return a & b; }
template <class U> U bitOr(U a, U b) { return a | b; }
template <class U> U bitXor(U a, U b) { return a ^ b; }
template <class U> U bitNot(U a) { return ~a; }
template <class T> T isZero(T a) { return a == 0; }
template <class U> U shiftLeft(U a, uint32_t by) { return by < kWidth<U> ? a << by : 0; }
template <class U> uint32_t countOnes(U a) { return __builtin_popcountll(a); }
template <class U> uint32_t leadingZeros(U a) { return a ? __builtin_clzll(a) - (64 - kWidth<U>) : kWidth<U>; }
// clang-format on

template <class T>
T shiftRight(T a, uint32_t by) {
  if constexpr (std::is_signed_v<T>) return a >> std::min(by, kWidth<T> - 1);
  return by < kWidth<T> ? a >> by : 0;
}

template <class U>
U reverse(U a) {
  // Swaps the two halves, then the halves of each half, and so on down to single bits.
  U low = ~U{0};
  for (uint32_t shift = kWidth<U> / 2; shift > 0; shift /= 2) {
    low ^= low << shift;
    a = (a >> shift & low) | (a & low) << shift;
  }
  return a;
}

uint32_t isNonzero(uint32_t a) { return a ? kTrue : 0; }

uint32_t lookUpTable(const Mode& mode, uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if (mode.variant >> row & 1)
      result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

uint32_t limited(const Mode& mode, uint32_t count) {
  return mode.variant == kClamp ? std::min(count, 32u) : count & 31;
}

uint32_t funnelLeft(const Mode& mode, uint32_t low, uint32_t high, uint32_t by) {
  return (uint64_t{high} << 32 | low) << limited(mode, by) >> 32;
}

uint32_t funnelRight(const Mode& mode, uint32_t low, uint32_t high, uint32_t by) {
  return (uint64_t{high} << 32 | low) >> limited(mode, by);
}

uint32_t bitMask(const Mode& mode, uint32_t first, uint32_t count) {
  return lowBits(limited(mode, count)) << limited(mode, first);
}

template <class T>
T extractField(T a, uint32_t first, uint32_t count) {
  first &= 0xFF;
  count &= 0xFF;
  uint64_t shifted = shiftRight(a, first), mask = lowBits(count);
  bool negative = std::is_signed_v<T> && count > 0 && (shifted >> std::min(count - 1, 63u) & 1);
  return static_cast<T>(negative ? shifted | ~mask : shifted & mask);
}

template <class U>
U insertField(U field, U into, uint32_t first, uint32_t count) {
  U mask = shiftLeft(static_cast<U>(lowBits(count & 0xFF)), first & 0xFF);
  return (into & ~mask) | (shiftLeft(field, first & 0xFF) & mask);
}

uint32_t extendField(const Mode& mode, uint32_t a, uint32_t count) {
  count = limited(mode, count);
  return isSigned(mode.type) ? uint32_t(extractField(static_cast<int32_t>(a), 0, count))
                             : extractField(a, 0, count);
}

template <class U>
uint32_t findLeadingBit(const Mode& mode, U a) {
  if (isSigned(mode.type) && a >> (kWidth<U> - 1)) a = ~a;
  if (a == 0) return ~0u;
  return mode.variant ? leadingZeros(a) : kWidth<U> - 1 - leadingZeros(a);
}

uint32_t findNthSet(uint32_t mask, uint32_t base, int32_t offset) {
  if (offset == 0) return base < 32 && (mask >> base & 1) ? base : ~0u;
  int step = offset > 0 ? 1 : -1;
  for (uint32_t bit = base; bit < 32; bit += step) {
    if ((mask >> bit & 1) && (offset -= step) == 0) return bit;
  }
  return ~0u;
}

uint32_t permute(const Mode& mode, uint32_t a, uint32_t b, uint32_t selectors) {
  // The byte selectors of the modes .f4e, .b4e, .rc8, .ecl, .ecr and .rc16, by the two low bits of
  // operand c.
  static constexpr uint16_t kPatterns[6][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  if (mode.variant) selectors = kPatterns[mode.variant - 1][selectors & 3];
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    auto byte = static_cast<int8_t>((uint64_t{b} << 32 | a) >> 8 * (selectors & 7));
    result |= uint32_t{static_cast<uint8_t>(selectors & 8 ? byte >> 7 : byte)} << 8 * i;
  }
  return result;
}

void decodeLogic(Decoder& d) {
  Type type = d.type(kBits | TypeSet{Type::Pred});
  Handler handler = d.opcode() == "and"  ? PTX_HANDLER(byWidth, type, bitAnd)
                    : d.opcode() == "or" ? PTX_HANDLER(byWidth, type, bitOr)
                                         : PTX_HANDLER(byWidth, type, bitXor);
  d.emitSimple(handler, type, {type, type});
}

void decodeNot(Decoder& d) {
  Type type = d.type(kBits | TypeSet{Type::Pred});
  d.emitSimple(PTX_HANDLER(byWidth, type, bitNot), type, {type});
}

void decodeLogicalNot(Decoder& d) {
  Type type = d.type(kBits);
  d.emitSimple(type == Type::B16 ? lanewise<isZero<uint16_t>> : PTX_HANDLER(byWidth, type, isZero),
               type, {type});
}

void decodeLookUpTable(Decoder& d) {
  int combine = d.choice({"and", "or"});
  d.type({kWord});
  d.operandCount(combine < 0 ? 5 : 6);
  d.require(d.immediate(4) < 256, "the table must be from 0 to 255");
  Mode mode;
  mode.variant = d.immediate(4);
  Slot result = d.destination(combine < 0 ? d.operand(0) : d.pair(0).first, kWord);
  d.emit(lanewise<lookUpTable>, {result},
         {d.source(1, kWord), d.source(2, kWord), d.source(3, kWord)}, mode);
  if (combine < 0) return;
  Slot nonzero = d.compute(lanewise<isNonzero>, Type::Pred, {result});
  d.emit(combine == 0 ? lanewise<bitAnd<uint32_t>> : lanewise<bitOr<uint32_t>>,
         {d.destination(d.pair(0).second, Type::Pred)}, {nonzero, d.source(5, Type::Pred)});
}

void decodeShiftLeft(Decoder& d) {
  Type type = d.type(kBits);
  d.emitSimple(bitsOf(type) == 64 ? lanewise<shiftLeft<uint64_t>>
                                  : withWidestSimd<lanewise<shiftLeft<uint32_t>>>(),
               type, {type, kWord});
}

void decodeShiftRight(Decoder& d) {
  Type type = d.type(kBits | kIntegers);
  d.emitSimple(PTX_HANDLER(byInteger, type, shiftRight), type, {type, kWord});
}

Mode overflowMode(Decoder& d, TypeSet types) {
  Mode mode;
  mode.variant = d.requiredChoice({"clamp", "wrap"});
  mode.type = d.type(types);
  return mode;
}

void decodeFunnelShift(Decoder& d) {
  Handler handler =
      d.requiredChoice({"l", "r"}) == 0 ? lanewise<funnelLeft> : lanewise<funnelRight>;
  d.emitSimple(handler, kWord, {kWord, kWord, kWord}, overflowMode(d, {kWord}));
}

void decodeBitMask(Decoder& d) {
  d.emitSimple(lanewise<bitMask>, kWord, {kWord, kWord}, overflowMode(d, {kWord}));
}

void decodeExtendField(Decoder& d) {
  d.emitSimple(lanewise<extendField>, kWord, {kWord, kWord},
               overflowMode(d, {Type::U32, Type::S32}));
}

void decodeCount(Decoder& d) {
  Type type = d.type(kLongBits);
  d.emitSimple(d.opcode() == "popc" ? PTX_HANDLER(byWidth, type, countOnes)
                                    : PTX_HANDLER(byWidth, type, leadingZeros),
               kWord, {type});
}

void decodeReverse(Decoder& d) {
  Type type = d.type(kLongBits);
  d.emitSimple(PTX_HANDLER(byWidth, type, reverse), type, {type});
}

void decodeExtractField(Decoder& d) {
  Type type = d.type(kLongIntegers);
  d.emitSimple(PTX_HANDLER(byInteger, type, extractField), type, {type, kWord, kWord});
}

void decodeInsertField(Decoder& d) {
  Type type = d.type(kLongBits);
  d.emitSimple(PTX_HANDLER(byWidth, type, insertField), type, {type, type, kWord, kWord});
}

void decodeFindLeadingBit(Decoder& d) {
  Mode mode;
  mode.variant = d.flag("shiftamt");
  mode.type = d.type(kLongIntegers);
  d.emitSimple(PTX_HANDLER(byWidth, mode.type, findLeadingBit), kWord, {mode.type}, mode);
}

void decodeFindNthSet(Decoder& d) {
  d.emitSimple(lanewise<findNthSet>, d.type({kWord}), {kWord, kWord, kWord});
}

void decodePermute(Decoder& d) {
  Mode mode;
  mode.variant = 1 + d.choice({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  d.emitSimple(lanewise<permute>, d.type({kWord}), {kWord, kWord, kWord}, mode);
}

}  // namespace

void addBitOperations(Opcodes& opcodes) {
  for (auto name : {"and", "or", "xor"}) opcodes.add(name, decodeLogic);
  for (auto name : {"popc", "clz"}) opcodes.add(name, decodeCount);
  opcodes.add("not", decodeNot);
  opcodes.add("cnot", decodeLogicalNot);
  opcodes.add("lop3", decodeLookUpTable);
  opcodes.add("shl", decodeShiftLeft);
  opcodes.add("shr", decodeShiftRight);
  opcodes.add("shf", decodeFunnelShift);
  opcodes.add("bmsk", decodeBitMask);
  opcodes.add("szext", decodeExtendField);
  opcodes.add("brev", decodeReverse);
  opcodes.add("bfe", decodeExtractField);
  opcodes.add("bfi", decodeInsertField);
  opcodes.add("bfind", decodeFindLeadingBit);
  opcodes.add("fns", decodeFindNthSet);
  opcodes.add("prmt", decodePermute);
}

}  // namespace ptx
