// mma.sync on 16x8 tiles, accumulated in single precision.
//
// The fragment layout for lane 4g + t, where a word is 32 bits: the first register of A holds word
// t of row g, and the second holds word t of row g + 8. The first register of B holds word t of
// column g. The next two registers of A and the next one of B are four words further along k. The
// registers of C and D hold columns 2t and 2t + 1 of rows g and g + 8.
#include "float_formats.h"
#include "lanewise.h"
#include "opcodes.h"
#include "ptx/parse/decoder.h"

namespace ptx {
namespace {

constexpr int kGroups = 8, kLanesPerGroup = 4;

// One row of B or D, with the even columns first.
using Columns [[gnu::vector_size(32)]] = float;

template <Type type>
constexpr int kElementsPerWord = type == Type::TF32 ? 1 : 2;

template <Type type>
void unpack(const Row& words, float (&elements)[kElementsPerWord<type>][kLanes]) {
  for (int lane = 0; lane < kLanes; ++lane) {
    if constexpr (type == Type::TF32) {
      elements[0][lane] = bitCast<float>(words[lane] & 0xFFFFE000);
    } else {
      constexpr auto toFloat = type == Type::F16 ? fromHalf : fromBfloat;
      elements[0][lane] = toFloat(words[lane]);
      elements[1][lane] = toFloat(words[lane] >> 16);
    }
  }
}

// Adds the products for one register of B and two of A.
template <Type type>
void accumulate(Columns (&sums)[2][kGroups], const Row* const (&a)[2], const Row& b) {
  Row byWord;
#pragma GCC unroll 32
  for (int i = 0; i < kLanes; ++i) {
    int word = i / kGroups, place = i % kGroups, column = place % 4 * 2 + place / 4;
    byWord[i] = b[kLanesPerGroup * column + word];
  }
  float left[kElementsPerWord<type>][kLanes], right[kElementsPerWord<type>][kLanes];
  unpack<type>(byWord, right);
  for (int half = 0; half < 2; ++half) {
    unpack<type>(*a[half], left);
    for (int group = 0; group < kGroups; ++group) {
      Columns sum = sums[half][group];
#pragma GCC unroll 8
      for (int k = 0; k < kLanesPerGroup * kElementsPerWord<type>; ++k) {
        int word = k / kElementsPerWord<type>, element = k % kElementsPerWord<type>;
        Columns row;
        std::memcpy(&row, &right[element][kGroups * word], sizeof row);
        sum += left[element][kLanesPerGroup * group + word] * row;
      }
      sums[half][group] = sum;
    }
  }
}

// The operands are four registers of D, four of C, and then two of A and one of B for each step
// along k.
template <Type type>
void multiply(Warp& warp, const Instruction& in, Mask) {
  Columns sums[2][kGroups];
  constexpr size_t kQuad = sizeof(Columns) / 2;
  auto quad = [&](int fragment, int group) {
    return reinterpret_cast<char*>(&sums[fragment / 2][group]) + fragment % 2 * kQuad;
  };
  for (int fragment = 0; fragment < 4; ++fragment) {
    const Row& c = warp.row(in, 4 + fragment);
#pragma GCC unroll 8
    for (int group = 0; group < kGroups; ++group)
      std::memcpy(quad(fragment, group), &c.lanes[kLanesPerGroup * group], kQuad);
  }
  for (int next = 8; next < in.writes + in.reads; next += 3) {
    accumulate<type>(sums, {&warp.row(in, next), &warp.row(in, next + 1)}, warp.row(in, next + 2));
  }
  for (int fragment = 0; fragment < 4; ++fragment) {
    Row& d = warp.row(in, fragment);
#pragma GCC unroll 8
    for (int group = 0; group < kGroups; ++group)
      std::memcpy(&d[kLanesPerGroup * group], quad(fragment, group), kQuad);
  }
}

float lowerHalf(uint32_t pair) { return fromHalf(pair); }
float upperHalf(uint32_t pair) { return fromHalf(pair >> 16); }
uint32_t toHalves(float lower, float upper) { return toHalf(upper) << 16 | toHalf(lower); }

std::vector<Slot> fragments(Decoder& d, size_t index, size_t count, Type type) {
  std::vector<Slot> slots;
  for (const Operand& element : d.elements(d.operand(index), count)) {
    slots.push_back(index == 0 ? d.destination(element, type) : d.source(element, type));
  }
  return slots;
}

std::vector<Slot> widenAccumulators(Decoder& d) {
  std::vector<Slot> slots;
  for (Slot pair : fragments(d, 3, 2, Type::B32)) {
    slots.push_back(d.compute(lanewise<lowerHalf>, Type::F32, {pair}));
    slots.push_back(d.compute(lanewise<upperHalf>, Type::F32, {pair}));
  }
  return slots;
}

void decodeMma(Decoder& d) {
  for (auto name : {"sync", "aligned"}) d.requiredChoice({name});
  int depth = 4 << d.requiredChoice({"m16n8k4", "m16n8k8", "m16n8k16"});
  for (auto name : {"row", "col"}) d.requiredChoice({name});
  Type result = d.type({Type::F16, Type::F32});
  Type type =
      d.type(result == Type::F16 ? TypeSet{Type::F16} : TypeSet{Type::F16, Type::BF16, Type::TF32});
  d.type({type});
  d.type({result});
  size_t steps = depth * bitsOf(type) / (32 * kLanesPerGroup);
  d.require(steps == 1 || steps == 2, "that shape does not exist for this type");
  d.requireTarget(type == Type::F16 && depth == 8 ? 75 : 80);
  d.operandCount(4);

  std::vector<Slot> a = fragments(d, 1, 2 * steps, Type::B32),
                    b = fragments(d, 2, steps, Type::B32);
  std::vector<Slot> reads =
      result == Type::F32 ? fragments(d, 3, 4, Type::F32) : widenAccumulators(d);
  std::vector<Slot> sums = result == Type::F32 ? fragments(d, 0, 4, Type::F32) : reads;
  for (size_t step = 0; step < steps; ++step)
    reads.insert(reads.end(), {a[2 * step], a[2 * step + 1], b[step]});
  Handler handler = type == Type::F16    ? withWidestSimd<multiply<Type::F16>>()
                    : type == Type::BF16 ? withWidestSimd<multiply<Type::BF16>>()
                                         : withWidestSimd<multiply<Type::TF32>>();
  d.emit(handler, sums, reads).flow = Flow::Aligned;
  if (result == Type::F32) return;
  std::vector<Slot> pairs = fragments(d, 0, 2, Type::B32);
  for (int i = 0; i < 2; ++i)
    d.emit(lanewise<toHalves>, {pairs[i]}, {sums[2 * i], sums[2 * i + 1]});
}

}  // namespace

void addMma(Opcodes& opcodes) { opcodes.add("mma", decodeMma); }

}  // namespace ptx
