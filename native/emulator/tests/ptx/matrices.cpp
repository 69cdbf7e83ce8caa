// The fragment layouts here are the manual's formulas, element by element.
#include <cmath>
#include <random>

#include "fixture.h"

using test::bitsAs;
using test::PtxKernel;

namespace {

// For small integers, which every type holds exactly.
uint32_t encode(const std::string& type, int value) {
  auto single = bitsAs<uint32_t>(float(value));
  if (type == "bf16") return single >> 16;
  if (type != "f16" || value == 0) return single;
  return bitsAs<uint32_t>(std::ldexp(float(std::abs(value)), -112)) >> 13 | (value < 0) << 15;
}

std::string registers(int first, int count) {
  std::string list;
  for (int i = first; i < first + count; ++i)
    list += (i > first ? ", %r" : "{%r") + std::to_string(i);
  return list + "}";
}

void checkProduct(int depth, const std::string& type, const std::string& sumType) {
  const int packed = type == "tf32" ? 1 : 2, sumsPacked = sumType == "f16" ? 2 : 1;
  const int bCount = depth / 4 / packed, sumCount = 4 / sumsPacked;
  PtxKernel kernel("mad.wide.u32 %d1, %t, 48, %g; ld.v4.b32 " + registers(0, 4) +
                   ", [%d1]; ld.v4.b32 " + registers(4, 4) + ", [%d1+16]; ld.v4.b32 " +
                   registers(8, 4) + ", [%d1+32];" + "mma.sync.aligned.m16n8k" +
                   std::to_string(depth) + ".row.col." + sumType + "." + type + "." + type + "." +
                   sumType + registers(8, sumCount) + "," + registers(0, 2 * bCount) + "," +
                   registers(4, bCount) + "," + registers(8, sumCount) + "; st.v4.b32 [%d1+32]," +
                   registers(8, 4) + ";");

  std::mt19937 random(depth);
  int a[16][16], b[16][16], c[16][16];
  for (auto matrix : {a, b, c}) {
    for (int i = 0; i < 256; ++i) matrix[i / 16][i % 16] = int(random() % 15) - 7;
  }
  std::vector<uint32_t> expected(32 * 12);
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane / 4, place = lane % 4;
    auto put = [&](std::vector<uint32_t>& words, int first, int i, int perWord, uint32_t bits) {
      words[12 * lane + first + i / perWord] |= bits << 16 * (i % perWord);
    };
    auto along = [&](int i, int step) { return 4 * packed * step + packed * place + i % packed; };
    for (auto* words : {&kernel.words, &expected}) {
      for (int i = 0; i < depth / 2; ++i) {
        put(*words, 0, i, packed,
            encode(type, a[group + i / packed % 2 * 8][along(i, i / packed / 2)]));
      }
      for (int i = 0; i < depth / 4; ++i)
        put(*words, 4, i, packed, encode(type, b[along(i, i / packed)][group]));
    }
    for (int i = 0; i < 4; ++i) {
      int row = group + i / 2 * 8, column = 2 * place + i % 2, sum = c[row][column];
      put(kernel.words, 8, i, sumsPacked, encode(sumType, sum));
      for (int k = 0; k < depth; ++k) sum += a[row][k] * b[k][column];
      put(expected, 8, i, sumsPacked, encode(sumType, sum));
    }
  }
  kernel.run();
  kernel.words.resize(expected.size());
  CHECK_EQ(kernel.words, expected);
}

}  // namespace

TEST(mmaMatchesAPlainLoopInEveryShape) {
  for (int depth : {8, 16}) {
    checkProduct(depth, "f16", "f16");
    checkProduct(depth, "f16", "f32");
    checkProduct(depth, "bf16", "f32");
    checkProduct(depth / 2, "tf32", "f32");
  }
}

TEST(loadsAndTransposesMatrices) {
  PtxKernel kernel(R"(
    mad.lo.u32 %r1, %t, 0x20002, 0x10000; st.shared.u32 [%st+128], %r1; bar.warp.sync -1;
    mad.lo.u32 %r2, %t, 16, %s; setp.ge.u32 %p1, %t, 16; @%p1 mov.u32 %r2, 1;
    ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r3, %r4}, [%r2];
    movmatrix.sync.aligned.m8n8.trans.b16 %r5, %r4;
    st.global.u32 [%gt], %r4; st.global.u32 [%gt+128], %r5;)");
  kernel.run();
  for (uint32_t lane = 0; lane < 32; ++lane) {
    uint32_t element = lane % 4 * 16 + lane / 4;
    CHECK_EQ(kernel.words[lane], (element + 8) << 16 | element);
    CHECK_EQ(kernel.words[32 + lane], (2 * lane + 1) << 16 | 2 * lane);
  }
}
