// Rounding is checked by searching the list of all 16-bit numbers, which shares nothing with the
// interpreter's bit arithmetic.
#include <cmath>
#include <random>

#include "fixture.h"

using test::bitsAs;
using test::checkAgainst;
using test::checkExamples;
using Rows = std::vector<std::array<uint64_t, 3>>;

namespace {

struct Narrow {
  std::string name;
  int fractionBits, bias;
  // Every non-negative value, indexed by its bits. Infinity's entry is the power of two after the
  // largest finite value.
  std::vector<double> values;

  Narrow(const char* name, int fractionBits)
      : name(name), fractionBits(fractionBits), bias((1 << (14 - fractionBits)) - 1) {
    double step = std::ldexp(1.0, 1 - bias - fractionBits), value = 0;
    for (int bits = 0; bits <= (2 * bias + 1) << fractionBits; ++bits, value += step) {
      values.push_back(value);
      if (bits >> fractionBits > 1 && bits % (1 << fractionBits) == 0) step *= 2;
    }
  }

  double valueOf(uint16_t bits) const { return (bits >> 15 ? -1 : 1) * values[bits & 0x7FFF]; }

  uint16_t round(long double value, char mode) const {
    long double size = std::fabs(value);
    size_t below = std::upper_bound(values.begin(), values.end() - 1, size) - values.begin() - 1;
    long double middle = (values[below] + values[below + 1]) / 2;
    bool up = mode == 'n' ? size > middle || (size == middle && below % 2)
                          : size > values[below] && mode == (value < 0 ? 'm' : 'p');
    return (std::signbit(value) << 15) + below + up;
  }
};

}  // namespace

TEST(narrowingRoundsInEveryMode) {
  std::mt19937 random(3);
  for (const Narrow& type : {Narrow("f16", 10), Narrow("bf16", 7)}) {
    Rows rows;
    for (size_t i = 0; i + 1 < type.values.size();
         i += i < 40 || i + 80 > type.values.size() ? 1 : 37) {
      auto tie = bitsAs<uint32_t>(float((type.values[i] + type.values[i + 1]) / 2));
      for (uint32_t bits : {tie - 1, tie, tie + 1, bitsAs<uint32_t>(float(type.values[i]))}) {
        rows.push_back({bits | (random() & 0x80000000), random() >> random() % 32, 0});
      }
    }
    for (char mode : {'n', 'z', 'm', 'p'}) {
      std::string cvt = std::string("cvt.r") + mode + "." + type.name;
      auto rounded = [&](uint32_t a, auto...) { return type.round(bitsAs<float>(a), mode); };
      checkAgainst(cvt + ".f32 %h0, %r1", rows, rounded);
      checkAgainst("cvt.f64.f32 %d4, %r1;" + cvt + ".f64 %h0, %d4", rows, rounded);
      checkAgainst(cvt + ".s32 %h0, %r2", rows,
                   [&](int, int b, int) { return type.round(b, mode); });
      if (mode == 'n' || mode == 'z') checkAgainst(cvt + "x2.f32 %r0, 0.0, %r1", rows, rounded);
    }
  }
}

TEST(halvesWidenExactlyAndComputeWithOneRounding) {
  std::mt19937 random(4);
  for (const Narrow& type : {Narrow("f16", 10), Narrow("bf16", 7)}) {
    Rows all, rows;
    for (uint64_t bits = 0; bits + 1 < type.values.size(); ++bits)
      all.push_back({bits | bits << 15, 0, 0});
    checkAgainst("cvt.f32." + type.name + " %r0, %h1", all,
                 [&](uint16_t a, auto...) { return float(type.valueOf(a)); });
    // The exponents are close enough that the reference's sums are exact.
    auto next = [&] {
      return uint64_t{type.round(std::ldexp(int(random()), -25 - int(random() % 14)), 'n')};
    };
    for (int i = 0; i < 3000; ++i) rows.push_back({next(), next(), next()});
    checkAgainst("fma.rn." + type.name + " %h0, %h1, %h2, %h3", rows, [&](auto a, auto b, auto c) {
      return type.round((long double)type.valueOf(a) * type.valueOf(b) + type.valueOf(c), 'n');
    });
    checkAgainst("sub." + type.name + " %h0, %h1, %h2", rows, [&](auto a, auto b, auto) {
      return type.round(type.valueOf(a) - type.valueOf(b), 'n');
    });
  }
}

TEST(directedRoundingBracketsTheExactResult) {
  std::mt19937 random(5);
  std::uniform_real_distribution<float> real(-100, 100);
  Rows rows(500);
  for (auto& row : rows) row = {bitsAs<uint32_t>(real(random)), bitsAs<uint32_t>(real(random)), 0};
  for (char mode : {'z', 'm', 'p'}) {
    auto check = [&](const std::string& opcode, auto exactly) {
      checkAgainst(opcode + ".r" + mode + ".f32 %r0, %r1, %r2", rows, [&](auto a, auto b, auto) {
        double exact = exactly(double{bitsAs<float>(a)}, double{bitsAs<float>(b)});
        float nearest = exact, toward = mode == 'z' ? 0 : mode == 'm' ? -INFINITY : INFINITY;
        bool overshot = toward < exact ? nearest > exact : nearest < exact;
        return overshot ? std::nextafter(nearest, toward) : nearest;
      });
    };
    check("add", std::plus<>());
    check("mul", std::multiplies<>());
    check("div", std::divides<>());
  }
}

TEST(specialValuesFollowTheManual) {
  const uint64_t nan = 0x7FC00000, one = 0x3F800000, minusZero = 0x80000000, yes = 0xFFFFFFFF;
  checkExamples({
      {"add.f32 %r0, %r1, %r2", 0x7FFFFFFF, nan, one},
      {"add.f32 %r0, %r1, %r1", 2, 1},
      {"add.ftz.f32 %r0, %r1, %r1", minusZero, minusZero + 1},
      {"mul.sat.f32 %r0, %r1, %r2", 0, nan, one},
      {"fma.rn.sat.f32 %r0, %r1, %r1, %r1", one, one},
      {"fma.rm.f64 %d0, 1.0, 1.0, -1e-30", 0x3FEFFFFFFFFFFFFF},
      {"sqrt.rz.f64 %d0, 2.0", 0x3FF6A09E667F3BCC},
      {"min.f32 %r0, %r1, %r2", minusZero, 0, minusZero},
      {"max.f32 %r0, %r1, %r2", 0, 0, minusZero},
      {"max.f32 %r0, %r1, %r2", one, nan, one},
      {"max.NaN.f32 %r0, %r1, %r2", 0x7FFFFFFF, nan, one},
      {"min.xorsign.abs.f32 %r0, -2.0, 1.0", one | minusZero},
      {"min.f64 %d0, -1.0, -2.0", 0xC000000000000000},
      {"max.f16x2 %r0, %r1, %r2", 0xBC007FFF, 0xC0007E00, 0xBC00FE00},
      {"div.approx.f32 %r0, 1e38, 1e38", 0},
      {"ex2.approx.ftz.f32 %r0, -130.0", 0},
      {"ex2.approx.f32 %r0, %r1", 0, 0xFF800000},
      {"copysign.f64 %d0, -0.0, 2.0", 0xC000000000000000},
      {"testp.subnormal.f32 %p1, %r1; selp.b32 %r0, 1, 0, %p1", 1, 5},
      {"set.ne.u32.f32 %r0, %r1, %r2", 0, nan, one},
      {"set.geu.u32.f32 %r0, %r1, %r2", yes, nan, one},
      {"set.eq.ftz.u32.f32 %r0, %r1, %r2", yes, 1, 2},
      {"set.lt.f16x2.f16x2 %r0, %r1, %r2", 0x3C000000, 0x3C004000, 0x40003C00},
      {"setp.gt.bf16x2 %p1|%p2, %r1, %r2; selp.b32 %r0, 1, 0, %p2", 1, 0x40000000, 0x3F803F80},
      {"fma.rn.relu.f16x2 %r0, %r1, %r2, %r3", 0x00004000, 0xBC003C00, 0x40004000},
      {"fma.rn.bf16 %h0, %h1, %h2, %h3", 0x3FC1, 0x3F81, 0x3FC0, 0x8001},
      {"add.ftz.f16 %h0, %h1, %h1", 0, 0x03FF},
      {"cvt.rzi.s32.f32 %r0, %r1", 0, nan},
      {"cvt.rzi.s64.f32 %d0, %r1", 1ull << 63, nan},
      {"cvt.rni.s8.f32 %r0, -300.0", 0xFFFFFF80},
      {"cvt.rpi.u64.f64 %d0, 1e30", ~0ull},
      {"cvt.rni.f64.f64 %d0, 2.5", 0x4000000000000000},
      {"cvt.rz.f32.u64 %r0, %d1", 0x5F7FFFFF, ~0ull},
      {"cvt.rn.f64.s64 %d0, %d1", 0xC3E0000000000000, 1ull << 63},
      {"cvt.rn.f16.f32 %h0, %r1", 0x7FFF, nan},
      {"cvt.rn.satfinite.f16.f32 %h0, -1e9", 0xFBFF},
      {"cvt.rna.tf32.f32 %r0, %r1", one + 0x2000, one + 0x1000},
      {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1e9, -1.0", 0x7EB8},
      {"cvt.rn.f16x2.e5m2x2 %r0, %h1", 0x3C00C100, 0x3CC1},
  });
}
