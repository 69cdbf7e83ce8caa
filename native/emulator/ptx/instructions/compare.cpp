// setp, set, selp and slct.
#include "float_formats.h"
#include "half.h"
#include "lanewise.h"
#include "opcodes.h"
#include "ptx/parse/decoder.h"

namespace ptx {
namespace {

// `mode.variant` holds a comparison operator as the set of relations for which it is true. So `le`
// is kLess | kEqual.
enum Relation : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8, kAnyRelation = 15 };

template <class T>
uint32_t compare(const Mode& mode, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    a = flushIf(mode.flush, a);
    b = flushIf(mode.flush, b);
  }
  uint32_t ordered =
      (maskIf(a < b) & kLess) | (maskIf(a == b) & kEqual) | (maskIf(a > b) & kGreater);
  return maskIf(((ordered | (maskIf(ordered == 0) & kUnordered)) & mode.variant) != 0);
}

template <int half>
uint32_t compareHalves(const Mode& mode, uint32_t a, uint32_t b) {
  return compare(mode, halfValue(mode, a, half), halfValue(mode, b, half));
}

// clang-format off
template <class U> U select(U a, U b, uint32_t predicate) { return b ^ ((a ^ b) & U(int32_t(predicate))); }
// clang-format on
uint32_t both(uint32_t a, uint32_t b) { return a & b; }
uint32_t either(uint32_t a, uint32_t b) { return a | b; }
uint32_t differ(uint32_t a, uint32_t b) { return a ^ b; }
uint32_t selectHalves(uint32_t lower, uint32_t upper, uint32_t truth) {
  return truth & ((lower & 0xFFFF) | upper << 16);
}

Handler comparisonOf(Type type, bool upperHalves) {
  if (kHalves.has(type))
    return upperHalves ? lanewise<compareHalves<1>> : lanewise<compareHalves<0>>;
  auto handler = [](auto value) { return withWidestSimd<lanewise<compare<decltype(value)>>>(); };
  return isFloat(type) ? byFloat(type, handler) : byInteger(type, handler);
}

uint8_t takeRelations(Decoder& d, Type type) {
  if (isFloat(type)) {
    // In this order, an operator's position plus one is its set of relations.
    return 1 + d.requiredChoice({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                                 "leu", "gtu", "neu", "geu"});
  }
  if (kBits.has(type)) return d.requiredChoice({"eq", "ne"}) == 0 ? kEqual : kLess | kGreater;
  static constexpr uint8_t kUnsigned[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  int chosen = isSigned(type) ? -1 : d.choice({"lo", "ls", "hi", "hs"});
  return chosen >= 0 ? kUnsigned[chosen]
                     : 1 + d.requiredChoice({"lt", "eq", "le", "gt", "ne", "ge"});
}

// Decodes the comparison that set and setp share, and emits the steps that compute its predicates.
class Comparison {
 public:
  explicit Comparison(Decoder& d) : d_(d) {
    Type type = mode_.type = d.type(kScalars | kHalves);
    if (isBfloat(type)) d.requireTarget(90);
    mode_.variant = takeRelations(d, type);
    mode_.flush = isFloat(type) && type != Type::F64 && !isBfloat(type) && d.flag("ftz");
    combine_ = d.choice({"and", "or", "xor"});
    d.operandCount(combine_ < 0 ? 3 : 4);
    sources_ = {d.source(1, type), d.source(2, type)};
    // Copy the predicate operand, because the first result may be written to the same register.
    if (combine_ >= 0)
      other_ = d.compute(copyHandler(Type::Pred), Type::Pred, {d.source(3, Type::Pred)});
  }

  bool ofPairs() const { return isPair(mode_.type); }

  // Emits one result. The second result compares the upper halves of a packed type such as f16x2.
  // For other types it is the negated comparison.
  Slot emit(Slot result, bool second) const {
    Mode mode = mode_;
    if (second && !ofPairs()) mode.variant ^= kAnyRelation;
    d_.emit(comparisonOf(mode.type, second && ofPairs()), {result}, sources_, mode);
    static constexpr Handler kCombinations[] = {lanewise<both>, lanewise<either>, lanewise<differ>};
    if (combine_ >= 0) d_.emit(kCombinations[combine_], {result}, {result, other_});
    return result;
  }

 private:
  Decoder& d_;
  Mode mode_;
  int combine_;
  std::vector<Slot> sources_;
  Slot other_ = kNoSlot;
};

void decodeSetPredicate(Decoder& d) {
  Comparison comparison(d);
  auto [first, second] = d.pair(0);
  comparison.emit(d.destination(first, Type::Pred), false);
  if (second.name != "_") comparison.emit(d.destination(second, Type::Pred), true);
}

void decodeSet(Decoder& d) {
  Type type = d.type(kHalves | TypeSet{Type::U16, Type::S16, Type::U32, Type::S32, Type::F32});
  if (isBfloat(type)) d.requireTarget(90);
  Comparison comparison(d);
  uint64_t one = isFloat(type) ? narrow(1.0, formatOf(type)) : kTrue;
  Slot truth = d.constant(isPair(type) ? one << 16 | one : one);
  Slot first = comparison.emit(d.temporary(Type::Pred), false);
  Slot second = comparison.ofPairs() ? comparison.emit(d.temporary(Type::Pred), true) : first;
  d.emit(lanewise<selectHalves>, {d.destination(0, type)}, {first, second, truth});
}

void decodeSelect(Decoder& d) {
  Type type = d.type(kScalars);
  d.emitSimple(PTX_HANDLER(byWidth, type, select), type, {type, type, Type::Pred});
}

void decodeSelectBySign(Decoder& d) {
  Type type = d.type(kScalars), tested = d.type({Type::S32, Type::F32});
  d.operandCount(4);
  Mode mode;
  mode.variant = kGreater | kEqual;
  mode.flush = tested == Type::F32 && d.flag("ftz");
  Slot predicate =
      d.compute(tested == Type::F32 ? lanewise<compare<float>> : lanewise<compare<int32_t>>,
                Type::Pred, {d.source(3, tested), d.constant(0)}, mode);
  d.emit(PTX_HANDLER(byWidth, type, select), {d.destination(0, type)},
         {d.source(1, type), d.source(2, type), predicate});
}

}  // namespace

void addComparisons(Opcodes& opcodes) {
  opcodes.add("setp", decodeSetPredicate);
  opcodes.add("set", decodeSet);
  opcodes.add("selp", decodeSelect);
  opcodes.add("slct", decodeSelectBySign);
}

}  // namespace ptx
