// wgmma on m64nNk16 tiles of f16 or bf16, accumulated in single precision, and setmaxnreg.
//
// Each of a warpgroup's four warps has 16 rows of A and D. A warp's fragment layout is that of
// mma.m16n8k16: four registers of A, and four of D for every eight columns.
#include <charconv>

#include "float_formats.h"
#include "lanewise.h"
#include "opcodes.h"
#include "ptx/memory_model/access.h"
#include "ptx/parse/decoder.h"
#include "ptx/tensor_map.h"

namespace ptx {
namespace {

constexpr int kDepth = 16, kWarpRows = 16, kMaxColumns = 256;
constexpr int kCore = 8;  // operands in shared memory consist of 8x8 core matrices

// The bits of `mode.variant`.
enum Flags : uint8_t { kTransposeA = 1, kTransposeB = 2, kNegate = 4 };

// A wgmma matrix descriptor, which gives an operand's layout in shared memory. An `index` is a row
// of A or a column of B.
class Descriptor {
 public:
  Descriptor(Warp& warp, const Instruction& in, int operand) {
    const Row* rows = &warp.row(in, operand);
    const uint64_t bits = readWide(rows, 0);
    if (Mask others = ~(rows[0].whereEqual(rows[0][0]) & rows[1].whereEqual(rows[1][0]))) {
      warp.fault(FaultKind::IllegalInstruction, in, firstLane(others),
                 "divergent warpgroup: the lanes give different matrix descriptors");
    }
    if (bits >> 49 & 7) {
      warp.fault(FaultKind::IllegalInstruction, in, 0,
                 "a matrix descriptor with a base offset is not emulated");
    }
    warp.wgmma.noteCollective(in, bits);
    auto field = [&](int shift) { return uint32_t(bits >> shift & 0x3FFF) << 4; };
    start_ = field(0);
    leading_ = field(16);
    stride_ = field(32);
    swizzle_ = bits >> 62 ? 256 >> (bits >> 62) : 16;
  }

  // The address of a 16-byte chunk of eight elements. They are consecutive along k, or along the
  // index if the operand is transposed.
  uint32_t chunk(bool transposed, uint32_t index, uint32_t k) const {
    if (swizzle_ == 16) {
      return start_ + index / kCore * stride_ + k / kCore * leading_ +
             (transposed ? k : index) % kCore * 16;
    }
    uint32_t line = transposed ? k : index;
    uint32_t within = transposed ? 2 * index / swizzle_ * leading_ + 2 * index % swizzle_ : 2 * k;
    return swizzled(start_ + line / kCore * stride_ + line % kCore * swizzle_ + within, swizzle_);
  }

 private:
  uint32_t start_, leading_, stride_, swizzle_;
};

// Reads `count` rows of A or columns of B, starting at `first`, into elements[k][index]. Appends
// the offsets that it read to `chunks`.
template <int kWidth>
void gather(Warp& warp, const Instruction& in, int operand, bool transposed, int first, int count,
            uint16_t (&elements)[kDepth][kWidth], std::vector<uint32_t>& chunks) {
  const Descriptor descriptor(warp, in, operand);
  const std::vector<uint8_t>& shared = warp.block.shared;
  for (int index = 0; index < count; index += transposed ? kCore : 1) {
    for (int k = 0; k < kDepth; k += transposed ? 1 : kCore) {
      uint16_t values[kCore];
      uint32_t address = descriptor.chunk(transposed, first + index, k);
      if (uint64_t{address - kSharedBase} + sizeof values > shared.size())
        locate(warp, in, 0, Space::Shared, address, sizeof values, Use::Read);
      chunks.push_back(address - kSharedBase);
      std::memcpy(values, &shared[chunks.back()], sizeof values);
      if (transposed) {
        std::memcpy(&elements[k][index], values, sizeof values);
      } else {
#pragma GCC unroll 8
        for (int i = 0; i < kCore; ++i) elements[k + i][index] = values[i];
      }
    }
  }
}

void unpackRegisters(Warp& warp, const Instruction& in, uint16_t (&a)[kDepth][kWarpRows]) {
  for (int i = 0; i < 4; ++i) {
    const Row& words = warp.row(in, in.writes + i);
    for (int lane = 0; lane < kLanes; ++lane) {
      int row = lane / 4 + i % 2 * kCore, k = lane % 4 * 2 + i / 2 * kCore;
      a[k][row] = words[lane];
      a[k + 1][row] = words[lane] >> 16;
    }
  }
}

// The operands are D, then A (four registers if `mode.count` is 4, or else a descriptor), B's
// descriptor, scale-d, and D again as a source.
template <Type type>
void multiply(Warp& warp, const Instruction& in, Mask) {
  constexpr auto toFloat = type == Type::F16 ? fromHalf : fromBfloat;
  const int columns = 2 * in.writes, bOperand = in.writes + std::max<int>(in.mode.count, 1);
  uint16_t a[kDepth][kWarpRows], b[kDepth][kMaxColumns];
  std::vector<uint32_t> chunks;
  chunks.reserve(2 * (columns + kWarpRows));
  if (in.mode.count) {
    unpackRegisters(warp, in, a);
  } else {
    gather(warp, in, in.writes, in.mode.variant & kTransposeA, warp.index % 4 * kWarpRows,
           kWarpRows, a, chunks);
  }
  gather(warp, in, bOperand, in.mode.variant & kTransposeB, 0, columns, b, chunks);
  warp.wgmma.issue(in, warp.frame(), std::move(chunks));

  float left[kDepth][kWarpRows];
  const float sign = in.mode.variant & kNegate ? -1 : 1;
  for (int k = 0; k < kDepth; ++k) {
    for (int row = 0; row < kWarpRows; ++row) left[k][row] = sign * toFloat(a[k][row]);
  }
  // One row of a tile of B or D, with the even columns first, as two registers hold it.
  using Columns [[gnu::vector_size(32)]] = float;
  constexpr size_t kQuad = sizeof(Columns) / 2;
  const Mask keeps = ~warp.row(in, bOperand + 1).whereEqual(0);
  if (keeps && ~keeps) {
    warp.fault(FaultKind::IllegalInstruction, in, firstLane(~keeps),
               "divergent warpgroup: the lanes disagree on scale-d");
  }
  warp.wgmma.noteCollective(in, keeps);
  for (int tile = 0; tile < columns / kCore; ++tile) {
    uint16_t sorted[kDepth * kCore];
    for (int k = 0; k < kDepth; ++k) {
#pragma GCC unroll 8
      for (int i = 0; i < kCore; ++i)
        sorted[k * kCore + i] = b[k][tile * kCore + i % 4 * 2 + i / 4];
    }
    alignas(Columns) float right[kDepth * kCore];
    for (int i = 0; i < kDepth * kCore; ++i) right[i] = toFloat(sorted[i]);
    for (int half = 0; half < 2; ++half) {
      Row &even = warp.row(in, 4 * tile + 2 * half), &odd = warp.row(in, 4 * tile + 2 * half + 1);
      Columns sums[kCore] = {};
      auto quad = [&](int row, int parity) {
        return reinterpret_cast<char*>(&sums[row]) + parity * kQuad;
      };
      for (int row = 0; keeps && row < kCore; ++row) {
        std::memcpy(quad(row, 0), &even[4 * row], kQuad);
        std::memcpy(quad(row, 1), &odd[4 * row], kQuad);
      }
      for (int k = 0; k < kDepth; ++k) {
        Columns values;
        std::memcpy(&values, &right[k * kCore], sizeof values);
#pragma GCC unroll 8
        for (int row = 0; row < kCore; ++row) sums[row] += left[k][kCore * half + row] * values;
      }
      for (int row = 0; row < kCore; ++row) {
        std::memcpy(&even[4 * row], quad(row, 0), kQuad);
        std::memcpy(&odd[4 * row], quad(row, 1), kQuad);
      }
    }
  }
}

void takeCommonModifiers(Decoder& d) {
  d.requireHopper();
  for (auto name : {"sync", "aligned"}) d.requiredChoice({name});
}

int takeColumns(Decoder& d) {
  constexpr std::string_view kPrefix = "m64n";
  std::string_view shape = d.takeStartingWith(kPrefix);
  int columns = 0;
  if (!shape.empty())
    std::from_chars(shape.data() + kPrefix.size(), shape.data() + shape.size(), columns);
  d.require(columns > 0 && columns <= kMaxColumns && columns % kCore == 0 &&
                shape == "m64n" + std::to_string(columns) + "k16",
            "only the shapes .m64nNk16 are supported, with N a multiple of 8 up to 256");
  return columns;
}

// Reads an immediate operand that must be `no` or `yes`, and returns whether it is `yes`.
bool takeBooleanImmediate(Decoder& d, size_t index, int64_t no, int64_t yes) {
  auto value = static_cast<int64_t>(d.immediate(index));
  if (value != no && value != yes)
    d.fail("an operand must be " + std::to_string(no) + " or " + std::to_string(yes));
  return value == yes;
}

void decodeMma(Decoder& d) {
  takeCommonModifiers(d);
  const int columns = takeColumns(d);
  d.type({Type::F32});
  const Type type = d.type({Type::F16, Type::BF16});
  d.type({type});
  Mode mode;
  mode.count = d.vectorLength(d.operand(1)) ? 4 : 0;
  const size_t last = mode.count ? 6 : 7;
  d.operandCount(last + 1);
  if (takeBooleanImmediate(d, 4, 1, -1) != takeBooleanImmediate(d, 5, 1, -1))
    mode.variant |= kNegate;
  if (!mode.count && takeBooleanImmediate(d, 6, 0, 1)) mode.variant |= kTransposeA;
  if (takeBooleanImmediate(d, last, 0, 1)) mode.variant |= kTransposeB;

  std::vector<Slot> sums, reads;
  for (const Operand& element : d.elements(d.operand(0), columns / 2))
    sums.push_back(d.destination(element, Type::F32));
  for (const Operand& element : d.elements(d.operand(1), mode.count ? 4 : 1))
    reads.push_back(d.source(element, mode.count ? Type::B32 : Type::B64));
  reads.insert(reads.end(), {d.source(2, Type::B64), d.source(3, Type::Pred)});
  reads.insert(reads.end(), sums.begin(), sums.end());
  Instruction& in = d.emit(type == Type::F16 ? withWidestSimd<multiply<Type::F16>>()
                                             : withWidestSimd<multiply<Type::BF16>>(),
                           sums, reads, mode);
  in.flow = Flow::Aligned;
  in.role = Role::Wgmma;
}

using Step = void (*)(Warp&, const Instruction&, uint32_t value);

template <Step step>
void byWarpgroup(Warp& warp, const Instruction& in, Mask) {
  warp.wgmma.noteCollective(in, warp.row(in, 0)[0]);
  step(warp, in, warp.row(in, 0)[0]);
}

void fence(Warp& warp, const Instruction&, uint32_t) { warp.wgmma.fence(); }
void commit(Warp& warp, const Instruction&, uint32_t) { warp.wgmma.commit(); }
void wait(Warp& warp, const Instruction&, uint32_t pending) { warp.wgmma.wait(pending); }
void increase(Warp& warp, const Instruction& in, uint32_t registers) {
  warp.block.registers.increase(warp, in, registers);
}
void decrease(Warp& warp, const Instruction& in, uint32_t registers) {
  warp.block.registers.decrease(warp, in, registers);
}

template <Step step, size_t operands>
void decodeStep(Decoder& d) {
  takeCommonModifiers(d);
  d.operandCount(operands);
  d.emit(byWarpgroup<step>, {}, {d.constant(operands ? d.immediate(0) : 0)}).flow = Flow::Aligned;
}

template <Step step>
void decodeRegisters(Decoder& d) {
  d.type({Type::U32});
  uint64_t count = d.immediate(0);
  d.require(count >= 24 && count <= 256 && count % 8 == 0,
            "the count must be a multiple of 8 from 24 to 256");
  decodeStep<step, 1>(d);
}

}  // namespace

void addWgmma(Opcodes& opcodes) {
  opcodes.add("wgmma.mma_async", decodeMma);
  opcodes.add("wgmma.fence", decodeStep<fence, 0>);
  opcodes.add("wgmma.commit_group", decodeStep<commit, 0>);
  opcodes.add("wgmma.wait_group", decodeStep<wait, 1>);
  opcodes.add("setmaxnreg.inc", decodeRegisters<increase>);
  opcodes.add("setmaxnreg.dec", decodeRegisters<decrease>);
}

}  // namespace ptx
