// Values laid out by lane, so that one host loop executes an instruction for a whole warp.
#pragma once

#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace ptx {

inline constexpr int kLanes = 32;

using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

constexpr Mask laneBit(int lane) { return Mask{1} << lane; }
inline int firstLane(Mask lanes) { return __builtin_ctz(lanes); }

// Makes `for (int lane : Lanes(mask))` visit the set bits.
class Lanes {
 public:
  explicit Lanes(Mask lanes) : rest_(lanes) {}
  Lanes begin() const { return *this; }
  Lanes end() const { return Lanes(0); }
  int operator*() const { return firstLane(rest_); }
  void operator++() { rest_ &= rest_ - 1; }
  bool operator!=(Lanes other) const { return rest_ != other.rest_; }

 private:
  Mask rest_;
};

// Fresh registers and memory hold this byte, which makes a NaN in every floating-point type.
inline constexpr uint8_t kPoisonByte = 0xFF;
inline constexpr uint32_t kPoisonWord = 0x01010101u * kPoisonByte;

inline constexpr uint32_t kTrue = ~0u;

// One 32-bit register of a warp, with a value for each lane. A 64-bit register is two adjacent
// rows, the low half first. In a narrower register the upper bits are unspecified. A predicate is 0
// or kTrue.
struct alignas(64) Row {
  uint32_t lanes[kLanes];

  uint32_t& operator[](int lane) { return lanes[lane]; }
  uint32_t operator[](int lane) const { return lanes[lane]; }

  void assign(const Row& from, Mask active) {
    if (active == kAllLanes) {
      *this = from;
    } else {
      for (int lane : Lanes(active)) lanes[lane] = from[lane];
    }
  }

  void fill(uint32_t value) {
    for (uint32_t& lane : lanes) lane = value;
  }

  Mask whereTrue() const {
    Mask mask = 0;
#ifdef __SSE2__
    for (int lane = 0; lane < kLanes; lane += 4) {
      mask |= Mask(_mm_movemask_ps(_mm_load_ps(reinterpret_cast<const float*>(lanes + lane))))
              << lane;
    }
#else
    for (int lane = 0; lane < kLanes; ++lane) mask |= lanes[lane] >> 31 << lane;
#endif
    return mask;
  }

  Mask whereEqual(uint32_t value) const {
    Row equal;
    for (int lane = 0; lane < kLanes; ++lane) equal[lane] = lanes[lane] == value ? kTrue : 0;
    return equal.whereTrue();
  }
};

inline uint64_t readWide(const Row* rows, int lane) {
  return uint64_t{rows[1][lane]} << 32 | rows[0][lane];
}

inline uint64_t readValue(const Row* rows, int lane, bool wide) {
  return wide ? readWide(rows, lane) : rows[0][lane];
}

inline void writeValue(Row* rows, int lane, bool wide, uint64_t value) {
  rows[0][lane] = static_cast<uint32_t>(value);
  if (wide) rows[1][lane] = static_cast<uint32_t>(value >> 32);
}

}  // namespace ptx
