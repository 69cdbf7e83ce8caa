// Floating-point formats, and exact rounding into them.
#pragma once

#include <cmath>
#include <limits>

#include "ptx/program.h"

namespace ptx {

struct Format {
  int exponentBits, fractionBits;
  uint64_t largest;  // the bits of the largest finite number

  constexpr uint64_t signBit() const { return uint64_t{1} << (exponentBits + fractionBits); }
  constexpr uint64_t nan() const { return signBit() - 1; }
  constexpr int bias() const { return (1 << (exponentBits - 1)) - 1; }
};

// The format of a type, or of one element of a packed type. The tf32 format has 19 bits, which are
// the top bits of its register.
Format formatOf(Type type);

double widen(uint64_t bits, Format format);
// Rounds magnitude * 2^exponent to the format, and returns its bits.
uint64_t narrow(bool negative, uint64_t magnitude, int exponent, Format format, Rounding rounding);
uint64_t narrow(double value, Format format, Rounding rounding = Rounding::NearestEven);

// Applies .ftz: a subnormal number becomes a zero of the same sign.
inline uint64_t flushed(uint64_t bits, Format format) {
  return (bits & format.nan()) >> format.fractionBits ? bits : bits & format.signBit();
}

// Applies .sat and .relu, which give the same result before rounding as after it.
inline double clamped(const Mode& mode, double value) {
  if (mode.saturate) return value > 0 ? std::fmin(value, 1.0) : 0.0;
  return mode.relu && value <= 0 ? 0.0 : value;
}

class Decoder;

// Sets `mode.variant` to 1 for max, and consumes the modifiers .NaN and .xorsign.abs.
void takeExtremumModifiers(Decoder& d, Mode& mode);

// The functions below have no branches, so that the compiler can vectorize loops over them.

// min or max, with .NaN and .xorsign.abs. -0 is less than +0.
template <class T>
T extremum(const Mode& mode, T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  const auto infinity = bitCast<Bits>(std::numeric_limits<T>::infinity());
  auto when = [](bool condition) { return -Bits{condition}; };
  auto ordinal = [&](Bits bits) { return bits ^ (when(bits < 0) & kMagnitude); };

  Bits dropped = when(mode.xorSign) & ~kMagnitude;
  Bits x = bitCast<Bits>(a) & ~dropped, y = bitCast<Bits>(b) & ~dropped;
  Bits xIsNaN = when((x & kMagnitude) > infinity), yIsNaN = when((y & kMagnitude) > infinity);
  Bits takesX = yIsNaN | (~xIsNaN & (when(ordinal(x) < ordinal(y)) ^ when(mode.variant)));
  Bits sign = (bitCast<Bits>(a) ^ bitCast<Bits>(b)) & dropped;
  Bits nan = when(mode.keepNaN) & (xIsNaN | yIsNaN) & kMagnitude;
  return bitCast<T>((x & takesX) | (y & ~takesX) | sign | nan);
}

inline float flushIf(bool flush, float value) {
  auto bits = bitCast<uint32_t>(value);
  int32_t smallestKept = int32_t{flush} << 23;
  return bitCast<float>(static_cast<int32_t>(bits & 0x7FFFFFFF) < smallestKept ? bits & 0x80000000
                                                                               : bits);
}
inline double flushIf(bool flush, double value) {
  return flush && std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0, value) : value;
}

// Replaces any NaN with 0x7FFFFFFF, the only NaN that single-precision instructions return.
inline float canonical(float value) {
  auto bits = bitCast<uint32_t>(value);
  return bitCast<float>(static_cast<int32_t>(bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFFFFFF : bits);
}
inline double canonical(double value) { return value; }

inline uint32_t maskIf(bool condition) { return -static_cast<uint32_t>(condition); }
inline uint32_t blend(bool condition, uint32_t a, uint32_t b) {
  return b ^ ((a ^ b) & maskIf(condition));
}

inline float fromBfloat(uint32_t bits) { return bitCast<float>(bits << 16); }

inline float fromHalf(uint32_t bits) {
  int32_t magnitude = bits & 0x7FFF;
  auto subnormal = bitCast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
  uint32_t normal = (magnitude << 13) + blend(magnitude >= 0x7C00, 224 << 23, 112 << 23);
  return bitCast<float>(blend(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16);
}

inline uint32_t toBfloat(float value) {
  auto bits = bitCast<uint32_t>(value);
  return blend(static_cast<int32_t>(bits & 0x7FFFFFFF) > 0x7F800000, 0x7FFF,
               (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

inline uint32_t toHalf(float value) {
  auto bits = bitCast<uint32_t>(value);
  int32_t magnitude = bits & 0x7FFFFFFF;
  // The last bit of 0.5f is worth 2^-24, as is the last bit of a subnormal half, so this addition
  // does the rounding.
  uint32_t subnormal =
      bitCast<uint32_t>(bitCast<float>(magnitude) + 0.5f) - bitCast<uint32_t>(0.5f);
  uint32_t normal = (uint32_t(magnitude) - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  uint32_t result =
      blend(magnitude < 113 << 23, subnormal, blend(magnitude >= 143 << 23, 0x7C00, normal));
  return blend(magnitude > 0x7F800000, 0x7FFF, result | (bits >> 16 & 0x8000));
}

}  // namespace ptx
