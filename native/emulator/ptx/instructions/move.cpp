// mov, and the instructions that convert or test addresses.
#include "lanewise.h"
#include "memory_modifiers.h"
#include "opcodes.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

template <int elementBits>
void pack(Warp& warp, const Instruction& in, Mask active) {
  constexpr int kElementsPerWord = 32 / elementBits;
  for (int first = 0; first < in.reads; first += kElementsPerWord) {
    Row word{};
    for (int i = 0; i < kElementsPerWord && first + i < in.reads; ++i) {
      const Row& element = warp.row(in, 1 + first + i);
      for (int lane = 0; lane < kLanes; ++lane)
        word[lane] |= (element[lane] & uint32_t(lowBits(elementBits))) << elementBits * i;
    }
    (&warp.row(in, 0))[first / kElementsPerWord].assign(word, active);
  }
}

template <int elementBits>
void unpack(Warp& warp, const Instruction& in, Mask active) {
  for (int i = 0; i < in.writes; ++i) {
    Row element = (&warp.row(in, in.writes))[elementBits * i / 32];
    for (uint32_t& lane : element.lanes) lane >>= elementBits * i % 32;
    warp.row(in, i).assign(element, active);
  }
}

void decodeMove(Decoder& d) {
  size_t count = takeVectorLength(d);
  Type type = d.type(kScalars | TypeSet{Type::Pred});
  d.operandCount(2);
  size_t toCount = d.vectorLength(d.operand(0)), fromCount = d.vectorLength(d.operand(1));
  if (count > 1 || (toCount <= 1 && fromCount <= 1)) {
    std::vector<Operand> to = d.elements(d.operand(0), count),
                         from = d.elements(d.operand(1), count);
    std::vector<Slot> values;
    for (const Operand& element : from) {
      values.push_back(d.source(element, type));
      if (count > 1) values.back() = d.compute(copyHandler(type), type, {values.back()});
    }
    for (size_t i = 0; i < count; ++i)
      d.emit(copyHandler(type), {d.destination(to[i], type)}, {values[i]});
    return;
  }

  count = std::max(toCount, fromCount);
  int bits = bitsOf(type) / static_cast<int>(count);
  d.require(kBits.has(type) && (count == 2 || count == 4) && bits >= 8,
            "these elements cannot make up that type");
  std::vector<Slot> parts;
  for (const Operand& element : d.elements(d.operand(toCount > 1 ? 0 : 1), count)) {
    parts.push_back(toCount > 1 ? d.destination(element, untyped(bits))
                                : d.source(element, untyped(bits)));
  }
  if (toCount > 1) {
    d.emit(bits == 8    ? unpack<8>
           : bits == 16 ? unpack<16>
                        : unpack<32>,
           parts, {d.source(1, type)});
  } else {
    d.emit(bits == 8 ? pack<8> : bits == 16 ? pack<16> : pack<32>, {d.destination(0, type)}, parts);
  }
}

uint64_t toGeneric(const Mode& mode, uint64_t address) {
  return mode.space < Space::Shared ? address
                                    : windowOf(mode.space) + static_cast<uint32_t>(address);
}

uint64_t fromGeneric(const Mode& mode, uint64_t address) { return address - windowOf(mode.space); }

Mode takeNamedSpace(Decoder& d) {
  Mode mode;
  takeClusterSpace(d, mode);
  d.require(mode.space != Space::Generic, "this needs a state space");
  return mode;
}

void decodeConvertAddress(Decoder& d) {
  Handler handler = d.flag("to") ? lanewise<fromGeneric> : lanewise<toGeneric>;
  d.emitSimple(handler, d.type({Type::U64}), {Type::U64}, takeNamedSpace(d));
}

bool isConstant(const Grid& grid, uint64_t address) {
  for (size_t i = 0; i < grid.program.variables.size(); ++i) {
    const Variable& variable = grid.program.variables[i];
    if (variable.constant && address - grid.launch.variableAddresses[i] < variable.size)
      return true;
  }
  return false;
}

void testSpace(Warp& warp, const Instruction& in, Mask active) {
  for (int lane : Lanes(active)) {
    uint64_t address = readWide(&warp.row(in, 1), lane);
    Space space = isConstant(warp.grid, address) ? Space::Const : spaceOf(address);
    // The PTX manual puts the .param window inside the .global window.
    bool inside =
        space == in.mode.space || (space == Space::Param && in.mode.space == Space::Global);
    if (space == Space::Shared && tagOf(address) != 0) inside &= in.mode.remote;
    warp.row(in, 0)[lane] = inside ? kTrue : 0;
  }
}

void decodeTestSpace(Decoder& d) {
  d.emitSimple(testSpace, Type::Pred, {Type::U64}, takeNamedSpace(d));
}

}  // namespace

void addMoves(Opcodes& opcodes) {
  opcodes.add("mov", decodeMove);
  opcodes.add("cvta", decodeConvertAddress);
  opcodes.add("isspacep", decodeTestSpace);
}

}  // namespace ptx
