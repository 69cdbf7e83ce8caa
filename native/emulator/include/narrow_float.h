// The 16-bit floating-point formats, as the NCCL and cuBLAS stand-ins store them.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

namespace emulator::library {

inline uint32_t bitsOf(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline float floatOf(uint32_t bits) {
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

/// Drops the low `count` bits, rounding to nearest with ties to even.
inline uint32_t roundOff(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

struct Bfloat16 {
  uint16_t bits;

  Bfloat16() = default;
  explicit Bfloat16(float value) : bits(std::isnan(value) ? 0x7fff : roundOff(bitsOf(value), 16)) {}
  explicit operator float() const { return floatOf(uint32_t{bits} << 16); }
};

struct Half {
  uint16_t bits;

  Half() = default;
  explicit Half(float value) : bits((bitsOf(value) >> 16 & 0x8000) | magnitude(std::fabs(value))) {}

  explicit operator float() const {
    uint32_t rest = bits & 0x7fff;
    float size = rest < 0x400    ? static_cast<float>(rest) * 0x1p-24f
                 : rest < 0x7c00 ? floatOf((rest << 13) + kBiasGap)
                                 : floatOf(rest << 13 | 0x7f800000);
    return bits & 0x8000 ? -size : size;
  }

 private:
  static constexpr uint32_t kBiasGap = (127 - 15) << 23;

  static uint32_t magnitude(float size) {
    if (std::isnan(size)) return 0x7fff;
    if (size >= 0x1p16f) return 0x7c00;
    if (size < 0x1p-14f) return static_cast<uint32_t>(std::nearbyint(size * 0x1p24f));
    return roundOff(bitsOf(size) - kBiasGap, 13);
  }
};

}  // namespace emulator::library
