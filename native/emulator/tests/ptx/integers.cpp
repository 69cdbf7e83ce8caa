#include <random>

#include "fixture.h"

using test::checkAgainst;
using test::checkExamples;
using U32 = uint32_t;
using U64 = uint64_t;
using U128 = unsigned __int128;

namespace {

std::vector<std::array<U64, 3>> rows() {
  const U64 edges[] = {0,          1,          31,         32,         64,   0x8000,
                       0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 1ull << 63, ~0ull};
  std::vector<std::array<U64, 3>> result;
  std::mt19937_64 random(7);
  for (U64 a : edges) {
    for (U64 b : edges) result.push_back({a, b, edges[random() % std::size(edges)]});
  }
  for (int i = 0; i < 200; ++i) result.push_back({random(), random(), random()});
  for (int i = 0; i < 200; ++i) result.push_back({random(), random() % 70, random() % 70});
  return result;
}

int32_t clamp32(int64_t value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); }

}  // namespace

TEST(productsMatchWiderArithmetic) {
  checkAgainst("mul.hi.s64 %d0, %d1, %d2", rows(),
               [](int64_t a, int64_t b, U64) { return int64_t(__int128(a) * b >> 64); });
  checkAgainst("mad.hi.u16 %h0, %h1, %h2, %h3", rows(),
               [](uint16_t a, uint16_t b, U32 c) { return uint16_t((U32(a) * b >> 16) + c); });
  checkAgainst("mad.wide.s16 %r0, %h1, %h2, %r3", rows(),
               [](int16_t a, int16_t b, U32 c) { return a * b + c; });
  checkAgainst("mad.hi.sat.s32 %r0, %r1, %r2, %r3", rows(),
               [](int a, int b, int c) { return clamp32((int64_t(a) * b >> 32) + c); });
  checkAgainst("mul24.hi.u32 %r0, %r1, %r2", rows(),
               [](U64 a, U64 b, U64) { return U32(a % (1 << 24) * (b % (1 << 24)) >> 16); });
  checkAgainst("sub.sat.s32 %r0, %r1, %r2", rows(),
               [](int a, int b, int) { return clamp32(int64_t(a) - b); });
  checkAgainst("sad.s32 %r0, %r1, %r2, %r3", rows(),
               [](int a, int b, U32 c) { return U32(std::abs(int64_t(a) - b) + c); });
}

TEST(carriesChainThroughWords) {
  checkAgainst("add.cc.u64 %d4, %d1, %d2; addc.cc.u64 %d4, %d3, %d1; addc.u64 %d0, %d4, 0", rows(),
               [](U64 a, U64 b, U64 c) {
                 U128 middle = U128(c) + a + ((U128(a) + b) >> 64);
                 return U64(middle + (middle >> 64));
               });
  checkAgainst("sub.cc.u32 %r4, %r1, %r2; subc.cc.u32 %r5, %r3, %r1; subc.u32 %r0, %r5, 0", rows(),
               [](U32 a, U32 b, U32 c) {
                 int64_t middle = int64_t(c) - a - (a < b);
                 return U32(middle - (middle < 0));
               });
  checkAgainst(
      "mad.lo.cc.u32 %r4, %r1, %r2, %r3; madc.hi.u32 %r5, %r1, %r2, 0; mov.b64 %d0, {%r4, %r5}",
      rows(), [](U32 a, U32 b, U32 c) { return U64(a) * b + c; });
}

TEST(bitFieldsMatchABitByBitDefinition) {
  checkAgainst("bfe.s64 %d0, %d1, %r2, %r3", rows(), [](U64 a, uint8_t first, uint8_t count) {
    U64 sign = count ? a >> std::min(first + count - 1, 63) & 1 : 0, result = 0;
    for (int i = 0; i < 64; ++i)
      result |= (i < count && first + i < 64 ? a >> (first + i) & 1 : sign) << i;
    return result;
  });
  checkAgainst("not.b32 %r4, %r1; bfi.b32 %r0, %r1, %r4, %r2, %r3", rows(),
               [](U32 a, uint8_t first, uint8_t count) {
                 U32 result = ~a;
                 for (int i = 0; i < count && first + i < 32; ++i) {
                   result = (result & ~(1u << (first + i))) | (a >> i & 1) << (first + i);
                 }
                 return result;
               });
  checkAgainst("shr.s16 %h0, %h1, %r2", rows(),
               [](int16_t a, U32 by, U64) { return int16_t(a >> std::min(by, 15u)); });
  checkAgainst("shl.b64 %d0, %d1, %r2", rows(),
               [](U64 a, U32 by, U64) { return by > 63 ? 0 : a << by; });
  checkAgainst("lop3.b32 %r0, %r1, %r2, %r3, (0xF0 & 0xCC) ^ 0xAA", rows(),
               [](U32 a, U32 b, U32 c) { return (a & b) ^ c; });
}

TEST(workedExamplesHold) {
  const U64 low = 0x33221100, high = 0xF7665544;
  checkExamples({
      {"prmt.b32 %r0, %r1, %r2, %r3", 0xFF00F711, low, high, 0xF971},
      {"prmt.b32.f4e %r0, %r1, %r2, %r3", 0x55443322, low, high, 2},
      {"prmt.b32.b4e %r0, %r1, %r2, %r3", 0x66F70011, low, high, 1},
      {"prmt.b32.rc8 %r0, %r1, %r2, %r3", 0x33333333, low, high, 3},
      {"prmt.b32.ecl %r0, %r1, %r2, %r3", 0x33221111, low, high, 1},
      {"prmt.b32.ecr %r0, %r1, %r2, %r3", 0x22221100, low, high, 2},
      {"prmt.b32.rc16 %r0, %r1, %r2, %r3", 0x33223322, low, high, 1},
      {"shf.l.clamp.b32 %r0, %r1, %r2, %r3", low, low, high, 40},
      {"shf.r.wrap.b32 %r0, %r1, %r2, %r3", 0x44332211, low, high, 40},
      {"fns.b32 %r0, 0xaaaaaaaa, 2, -1", 1},
      {"fns.b32 %r0, 0xaaaaaaaa, 3, 3", 7},
      {"fns.b32 %r0, 0xaaaaaaaa, 2, 0", 0xFFFFFFFF},
      {"bmsk.wrap.b32 %r0, 1, 2", 6},
      {"bmsk.clamp.b32 %r0, 4, 40", 0xFFFFFFF0},
      {"szext.clamp.s32 %r0, 0x1F, 5", 0xFFFFFFFF},
      {"szext.wrap.u32 %r0, -1, 32", 0},
      {"bfind.s32 %r0, -16", 3},
      {"bfind.shiftamt.u64 %r0, 1", 63},
      {"bfind.s64 %r0, -1", 0xFFFFFFFF},
      {"brev.b64 %d0, 6", 3ull << 61},
      {"clz.b64 %r0, 0", 64},
      {"cnot.b16 %h0, %h1", 1, 0x10000},
      {"dp4a.s32.u32 %r0, %r1, %r2, 1000", 1000 - 255 + 2 * 3, 0x02FF, 0x03FF},
      {"dp2a.hi.u32.s32 %r0, %r1, %r2, 70000", 70000 - 65535 + 2 * 3, 0x2FFFF, 0x03FF0000},
      {"mad24.lo.s32 %r0, 0xFFFFFF, 5, 7", 2},
      {"div.s32 %r0, %r1, -1", 0x80000000, 0x80000000},
      {"rem.s16 %h0, -7, 3", 0xFFFF},
      {"abs.s16 %h0, %h1", 5, 0xFFFB},
      {"cvt.sat.u8.s32 %r0, %r1", 255, 300},
      {"cvt.s8.u32 %d0, %r1", ~0ull - 127, 0x180},
      {"cvt.sat.s16.u64 %h0, %d1", 0x7FFF, ~0ull},
      {"cvt.pack.sat.s8.s32.b32 %r0, %r1, %r2, %r3", 0x12347F80, 200, 0xFFFFF000, 0x1234},
      {"mov.b64 {%h4, %h5, %h6, _}, %d1; mov.b32 %r0, {%h6, %h4}", 0x11113333, 0x4444333322221111},
      {"slct.u32.s32 %r0, 1, 2, %r1", 2, 0x80000000},
      {"set.hi.u32.u32 %r0, %r1, 1", 0xFFFFFFFF, 0x80000000},
      {"set.lt.f32.s32 %r0, %r1, 1", 0x3F800000, 0x80000000},
      {"setp.eq.u32 %p1, 1, 1; @%p1 setp.gt.and.u32 %p1|%p2, 1, 2, %p1; selp.b32 %r0, 5, 6, %p2",
       5},
      {"ld.global.s8 %d0, [%d7]", ~0ull - 1, 0xFE},
  });
}
