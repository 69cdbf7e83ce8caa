// cvt and cvt.pack.
#include <algorithm>

#include "float_formats.h"
#include "lanewise.h"
#include "opcodes.h"
#include "ptx/parse/decoder.h"

namespace ptx {
namespace {

constexpr TypeSet kAnyInteger = kIntegers | TypeSet{Type::U8, Type::S8};
constexpr TypeSet kEightBitPairs{Type::E4M3x2, Type::E5M2x2};
constexpr TypeSet kPlainTypes = kAnyInteger | kFloats | TypeSet{Type::F16, Type::BF16};

// In cvt, `mode.variant` is 1 if a floating-point source is rounded to an integer (.rni, .rzi, .rmi
// or .rpi).

__int128_t integerValue(uint64_t bits, Type type) {
  bits = extend(bits, type);
  return isSigned(type) ? __int128_t{static_cast<int64_t>(bits)} : __int128_t{bits};
}

uint64_t clampInteger(__int128_t value, bool hasSign, int bits) {
  __int128_t highest = lowBits(bits - hasSign);
  return static_cast<uint64_t>(std::clamp<__int128_t>(value, hasSign ? -highest - 1 : 0, highest));
}

double floatValue(const Mode& mode, uint64_t bits) {
  double value = mode.sourceType == Type::F32
                     ? flushIf(mode.flush, bitCast<float>(static_cast<uint32_t>(bits)))
                     : widen(bits, formatOf(mode.sourceType));
  if (!mode.variant) return value;
  switch (mode.rounding) {
    case Rounding::Zero:
      return std::trunc(value);
    case Rounding::Down:
      return std::floor(value);
    case Rounding::Up:
      return std::ceil(value);
    default:
      return std::nearbyint(value);
  }
}

uint64_t integerToInteger(const Mode& mode, uint64_t bits) {
  __int128_t value = integerValue(bits, mode.sourceType);
  return mode.saturate ? clampInteger(value, isSigned(mode.type), bitsOf(mode.type))
                       : extend(value, mode.type);
}

uint64_t integerToFloat(const Mode& mode, uint64_t bits) {
  __int128_t value = integerValue(bits, mode.sourceType);
  if (mode.saturate) value = value > 0;
  return narrow(value < 0, value < 0 ? -value : value, 0, formatOf(mode.type), mode.rounding);
}

uint64_t floatToInteger(const Mode& mode, uint64_t bits) {
  double value = floatValue(mode, bits);
  int width = bitsOf(mode.type);
  if (std::isnan(value))
    return mode.sourceType == Type::F64 || width == 64 ? extend(1ull << (width - 1), mode.type) : 0;
  return clampInteger(static_cast<__int128_t>(std::clamp(value, -0x1p65, 0x1p65)),
                      isSigned(mode.type), width);
}

uint64_t floatToFloat(const Mode& mode, uint64_t bits) {
  Format format = formatOf(mode.type);
  double value = clamped(mode, floatValue(mode, bits));
  uint64_t result = narrow(value, format, mode.rounding);
  if (mode.finite && !std::isnan(value))
    result = std::min(result, (result & format.signBit()) | format.largest);
  if (mode.flush && mode.type == Type::F32) result = flushed(result, format);
  return mode.type == Type::TF32 ? result << 13 : result;
}

template <uint64_t (*F)(const Mode&, uint64_t)>
void convert(Warp& warp, const Instruction& in, Mask active) {
  for (int lane : Lanes(active)) {
    uint64_t source = readValue(&warp.row(in, 1), lane, bitsOf(in.mode.sourceType) == 64);
    writeValue(&warp.row(in, 0), lane, bitsOf(in.mode.type) == 64, F(in.mode, source));
  }
}

uint32_t toPair(const Mode& mode, uint32_t upper, uint32_t lower) {
  return floatToFloat(mode, upper) << bitsOf(mode.type) / 2 | floatToFloat(mode, lower);
}

uint32_t pairToPair(const Mode& mode, uint32_t pair) {
  return toPair(mode, pair >> bitsOf(mode.sourceType) / 2, pair);
}

template <uint32_t (*Narrow)(float)>
uint32_t toNearestPair(float upper, float lower) {
  return Narrow(upper) << 16 | Narrow(lower);
}

float halfToFloat(uint32_t bits) { return canonical(fromHalf(bits)); }

uint32_t packIntegers(const Mode& mode, int32_t upper, int32_t lower, uint32_t rest) {
  int bits = mode.count;
  auto field = [&](int32_t value) {
    return clampInteger(value, mode.variant, bits) & lowBits(bits);
  };
  return static_cast<uint32_t>((uint64_t{rest} << bits | field(upper)) << bits | field(lower));
}

bool isPlain(const Mode& mode) {
  return mode.rounding == Rounding::NearestEven && !mode.variant && !mode.flush && !mode.saturate &&
         !mode.relu && !mode.finite;
}

// Vectorized handlers for the conversions that kernels use most. Null for the others.
Handler vectorizedHandler(const Mode& mode) {
  auto is = [&](TypeSet to, TypeSet from) {
    return isPlain(mode) && to.has(mode.type) && from.has(mode.sourceType);
  };
  if (is({Type::U64, Type::S64}, {Type::S32})) return lanewise<cast<int64_t, int32_t>>;
  if (is({Type::U64, Type::S64}, {Type::U32})) return lanewise<cast<uint64_t, uint32_t>>;
  if (is({Type::U32, Type::S32}, {Type::U64, Type::S64})) return copyHandler(Type::B32);
  if (is({Type::F32}, {Type::S32})) return lanewise<cast<float, int32_t>>;
  if (is({Type::F32}, {Type::F16})) return lanewise<halfToFloat>;
  if (is({Type::F16}, {Type::F32})) return lanewise<toHalf>;
  if (is({Type::BF16}, {Type::F32})) return lanewise<toBfloat>;
  if (is({Type::F16x2}, {Type::F32})) return withWidestSimd<lanewise<toNearestPair<toHalf>>>();
  if (is({Type::BF16x2}, {Type::F32})) return withWidestSimd<lanewise<toNearestPair<toBfloat>>>();
  return nullptr;
}

Handler handlerFor(const Mode& mode) {
  if (Handler quick = vectorizedHandler(mode)) return quick;
  if (isPair(mode.type)) return isPair(mode.sourceType) ? lanewise<pairToPair> : lanewise<toPair>;
  if (isFloat(mode.sourceType))
    return isFloat(mode.type) ? convert<floatToFloat> : convert<floatToInteger>;
  return isFloat(mode.type) ? convert<integerToFloat> : convert<integerToInteger>;
}

void takePlainModifiers(Decoder& d, Mode& mode) {
  Type to = mode.type, from = mode.sourceType;
  if (to == Type::BF16 || from == Type::BF16)
    d.requireTarget(to == Type::F32 || from == Type::F32 ? 80 : 90);
  mode.flush = (to == Type::F32 || from == Type::F32) && d.flag("ftz");
  mode.saturate = d.flag("sat");
  if (isFloat(from) && (!isFloat(to) || to == from)) {
    int whole = d.choice({"rni", "rzi", "rmi", "rpi"});
    d.require(whole >= 0 || to == from, "this needs .rni, .rzi, .rmi or .rpi");
    mode.variant = whole >= 0;
    mode.rounding = static_cast<Rounding>(std::max(whole, 0));
  } else if (isFloat(to) && (!isFloat(from) || bitsOf(to) <= bitsOf(from))) {
    std::optional<Rounding> rounding = d.rounding();
    d.require(rounding || (isFloat(from) && bitsOf(to) == bitsOf(from)),
              "this needs a rounding modifier");
    mode.rounding = rounding.value_or(Rounding::NearestEven);
  }
  if (from == Type::BF16 && to == Type::F32) d.rounding();
  if (from == Type::F32 && kHalves.has(to) && mode.rounding <= Rounding::Zero) {
    mode.relu = d.flag("relu");
    mode.finite = d.flag("satfinite");
    if (mode.relu || mode.finite) d.requireTarget(80);
  }
}

// The modifiers of conversions to or from a packed type, such as f16x2, and to tf32.
void takePackedOrTf32Modifiers(Decoder& d, Mode& mode) {
  bool toEightBits = kEightBitPairs.has(mode.type),
       fromEightBits = kEightBitPairs.has(mode.sourceType);
  d.require(mode.sourceType == Type::F32 || (toEightBits && mode.sourceType == Type::F16x2) ||
                (fromEightBits && mode.type == Type::F16x2),
            "there is no conversion between these types");
  d.requireTarget(toEightBits || fromEightBits ? 89 : 80);
  mode.finite = d.flag("satfinite");
  d.require(mode.finite || !toEightBits, "this needs .satfinite");
  if (mode.type == Type::TF32 && d.flag("rna")) {
    mode.rounding = Rounding::NearestAway;
    return;
  }
  if (mode.type == Type::TF32) d.requireTarget(90);
  mode.rounding = static_cast<Rounding>(
      toEightBits || fromEightBits ? d.requiredChoice({"rn"}) : d.requiredChoice({"rn", "rz"}));
  mode.relu = d.flag("relu");
}

void decodeConvert(Decoder& d) {
  Mode mode;
  mode.type = d.type(kPlainTypes | kHalves | kEightBitPairs | TypeSet{Type::TF32});
  mode.sourceType = d.type(kPlainTypes | kEightBitPairs | TypeSet{Type::F16x2});
  if (kPlainTypes.has(mode.type) && kPlainTypes.has(mode.sourceType)) {
    takePlainModifiers(d, mode);
  } else {
    takePackedOrTf32Modifiers(d, mode);
  }
  std::vector<Slot> sources{d.wideSource(d.operand(1), mode.sourceType)};
  if (isPair(mode.type) && !isPair(mode.sourceType))
    sources.push_back(d.source(2, mode.sourceType));
  d.operandCount(1 + sources.size());
  d.emit(handlerFor(mode), {d.wideDestination(d.operand(0), mode.type)}, sources, mode);
}

void decodePack(Decoder& d) {
  d.requireTarget(72);
  d.requiredChoice({"sat"});
  int element = d.requiredChoice({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  Mode mode;
  mode.count = 2 << element / 2;
  mode.variant = element % 2;
  d.type({Type::S32});
  d.operandCount(mode.count == 16 ? 3 : 4);
  Slot rest = mode.count == 16 ? d.constant(0) : d.source(3, d.type({Type::B32}));
  d.emit(lanewise<packIntegers>, {d.destination(0, Type::U32)},
         {d.source(1, Type::S32), d.source(2, Type::S32), rest}, mode);
}

}  // namespace

void addConversions(Opcodes& opcodes) {
  opcodes.add("cvt", decodeConvert);
  opcodes.add("cvt.pack", decodePack);
}

}  // namespace ptx
