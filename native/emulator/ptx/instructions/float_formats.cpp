#include "float_formats.h"

#include <algorithm>

namespace ptx {

Format formatOf(Type type) {
  switch (type) {
    case Type::F16:
    case Type::F16x2:
      return {5, 10, 0x7BFF};
    case Type::BF16:
    case Type::BF16x2:
      return {8, 7, 0x7F7F};
    case Type::TF32:
      return {8, 10, 0x3FBFF};
    case Type::E4M3x2:
      return {4, 3, 0x7E};
    case Type::E5M2x2:
      return {5, 2, 0x7B};
    case Type::F64:
      return {11, 52, 0x7FEFFFFFFFFFFFFF};
    default:
      return {8, 23, 0x7F7FFFFF};
  }
}

double widen(uint64_t bits, Format format) {
  uint64_t magnitude = bits & format.nan(), fraction = bits & lowBits(format.fractionBits);
  int exponent = static_cast<int>(magnitude >> format.fractionBits);
  if (magnitude > format.largest && fraction != 0) return NAN;
  if (exponent != 0) fraction |= uint64_t{1} << format.fractionBits;
  double value = magnitude > format.largest
                     ? INFINITY
                     : std::ldexp(static_cast<double>(fraction),
                                  std::max(exponent, 1) - format.bias() - format.fractionBits);
  return bits & format.signBit() ? -value : value;
}

uint64_t narrow(bool negative, uint64_t magnitude, int exponent, Format format, Rounding rounding) {
  uint64_t sign = negative ? format.signBit() : 0;
  if (magnitude == 0) return sign;
  int leading = std::max(63 - __builtin_clzll(magnitude) + exponent, 1 - format.bias());
  int dropped = std::min(leading - format.fractionBits - exponent, 65);
  bool nearest = rounding == Rounding::NearestEven || rounding == Rounding::NearestAway;
  bool outward = rounding == (negative ? Rounding::Down : Rounding::Up);

  uint64_t kept = dropped <= 0 ? magnitude << -dropped : dropped < 64 ? magnitude >> dropped : 0;
  if (dropped > 0) {
    __uint128_t rest = magnitude & lowBits(dropped), half = __uint128_t{1} << (dropped - 1);
    bool tieGoesUp = rounding == Rounding::NearestAway || (kept & 1);
    kept += nearest ? rest > half || (rest == half && tieGoesUp) : outward && rest != 0;
  }
  // The leading bit of `kept` adds one to the exponent field, and a carry out of it adds another.
  uint64_t bits =
      (static_cast<uint64_t>(leading + format.bias() - 1) << format.fractionBits) + kept;
  return sign | std::min(bits, format.largest + (nearest || outward));
}

uint64_t narrow(double value, Format format, Rounding rounding) {
  if (std::isnan(value)) return format.nan();
  if (std::isinf(value)) return (value < 0 ? format.signBit() : 0) | (format.largest + 1);
  int exponent = 0;
  auto magnitude = static_cast<uint64_t>(std::frexp(std::fabs(value), &exponent) * 0x1p53);
  return narrow(std::signbit(value), magnitude, exponent - 53, format, rounding);
}

}  // namespace ptx
