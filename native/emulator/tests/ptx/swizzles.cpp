// TMA writes a wgmma's operands with a swizzle, and descriptors with the strides of CUTLASS's
// canonical layouts read them. A plain loop gives the expected product.
#include <random>

#include "hopper_fixture.h"
#include "ptx/tensor_map.h"

using std::to_string;

namespace {

constexpr int kRows = 64, kDepth = 16;
// Where things are in global memory, in bytes. An operand has its tensor map and then its values.
constexpr int kA = 0, kB = 4096, kMapBytes = 128, kProduct = 8192;

// A matrix of 64 rows of A or columns of B by 16, which TMA loads to shared memory in boxes as wide
// as the swizzle.
struct Operand {
  Operand(int swizzle, bool mnMajor, int offset)
      : swizzle(swizzle), mnMajor(mnMajor), offset(offset), width(swizzle / 2) {
    std::mt19937 random(offset + swizzle);
    for (int i = 0; i < kRows * kDepth; ++i)
      values[i / kDepth][i % kDepth] = int(random() % 15) - 7;
  }

  void writeTo(test::PtxKernel& kernel) const {
    ptx::TensorMap map;
    map.address = kernel.kBase + offset + kMapBytes;
    map.rank = 2;
    map.type = ptx::Type::BF16;
    map.swizzleBytes = swizzle;
    map.extents[0] = mnMajor ? kRows : kDepth, map.extents[1] = mnMajor ? kDepth : kRows;
    map.strides[0] = 2, map.strides[1] = 2 * map.extents[0];
    map.box[0] = width, map.box[1] = map.extents[1];
    auto* bytes = reinterpret_cast<char*>(kernel.words.data()) + offset;
    std::memcpy(bytes, &map, sizeof map);
    for (int row = 0; row < kRows; ++row) {
      for (int k = 0; k < kDepth; ++k) {
        const uint16_t bits = test::bitsAs<uint32_t>(float(values[row][k])) >> 16;
        std::memcpy(bytes + kMapBytes + 2 * (mnMajor ? k * kRows + row : row * kDepth + k), &bits,
                    2);
      }
    }
  }

  int boxes() const { return mnMajor ? kRows / width : 1; }
  int boxBytes() const { return swizzle * (mnMajor ? kDepth : kRows); }

  // Loads the matrix to `shared` bytes from %s, and leaves its descriptor in the register.
  std::string load(int shared, const std::string& descriptor) const {
    const uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : 3;
    const uint64_t leading = mnMajor ? boxBytes() : 16, stride = 8 * swizzle;
    std::string text = "add.u32 %r1, %s, " + to_string(shared) +
                       "; shr.u32 %r2, %r1, 4; cvt.u64.u32 %d0, %r2; or.b64 " + descriptor +
                       ", %d0, " + to_string(mode << 62 | stride / 16 << 32 | leading / 16 << 16) +
                       "; add.u64 %d0, %g, " + to_string(offset) + ";\n";
    for (int box = 0; box < boxes(); ++box) {
      text +=
          "@%first cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%r1+" +
          to_string(box * boxBytes()) + "], [%d0, {" + to_string(box * width) + ", 0}], [%bar];\n";
    }
    return text;
  }

  int swizzle;
  bool mnMajor;
  int offset, width;
  int values[kRows][kDepth];
};

void checkProduct(const Operand& a, const Operand& b, int columns) {
  std::string sums, stores;
  for (int i = 0; i < columns / 2; ++i) {
    sums += (i ? ", %sum" : "%sum") + to_string(i);
    stores +=
        "st.global.f32 [%gt+" + to_string(kProduct + 512 * i) + "], %sum" + to_string(i) + ";";
  }
  const int bytes = a.boxes() * a.boxBytes() + b.boxes() * b.boxBytes();
  auto kernel = test::hopperKernel(
      ".reg .f32 %sum<32>; @%first mbarrier.init.shared.b64 [%bar], 1; bar.sync 0;"
      "@%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], " +
          to_string(bytes) + ";" + a.load(0, "%d1") + b.load(a.boxes() * a.boxBytes(), "%d2") +
          "WAIT 0; wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n" +
          to_string(columns) + "k16.f32.bf16.bf16 {" + sums + "}, %d1, %d2, 0, 1, 1, " +
          to_string(a.mnMajor) + ", " + to_string(b.mnMajor) +
          "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" + stores,
      128);
  kernel.words.resize(kProduct / 4 + kRows * columns);
  a.writeTo(kernel);
  b.writeTo(kernel);
  kernel.run();
  for (int thread = 0; thread < 128; ++thread) {
    for (int i = 0; i < columns / 2; ++i) {
      const int row = thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8;
      const int column = i / 4 * 8 + thread % 4 * 2 + i % 2;
      int sum = 0;
      for (int k = 0; k < kDepth; ++k) sum += a.values[row][k] * b.values[column][k];
      CHECK_EQ(test::bitsAs<float>(kernel.words[kProduct / 4 + 128 * i + thread]), float(sum));
    }
  }
}

}  // namespace

TEST(wgmmaReadsWhatTmaWritesInEachSwizzleAndMajorOrder) {
  for (int swizzle : {32, 64, 128}) {
    for (bool mnMajor : {false, true}) {
      for (int columns : {8, 24, 56})
        checkProduct({swizzle, mnMajor, kA}, {swizzle, !mnMajor, kB}, columns);
    }
  }
}
