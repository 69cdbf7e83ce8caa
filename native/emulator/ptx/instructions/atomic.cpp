// atom and red. They are atomic on the host too, since launches on other threads may share the
// memory.
#include "../run/grid.h"
#include "../run/memory.h"
#include "floats.h"
#include "half.h"
#include "lanewise.h"
#include "opcodes.h"
#include "qualifiers.h"

namespace ptx {
namespace {

enum Operation : uint8_t {
  kAnd,
  kOr,
  kXor,
  kExchange,
  kSwapIfEqual,
  kAdd,
  kIncrement,
  kDecrement,
  kMin,
  kMax
};

uint64_t sum(Type type, bool shared, uint64_t a, uint64_t b) {
  if (type == Type::F64) return bitCast<uint64_t>(bitCast<double>(a) + bitCast<double>(b));
  if (kHalves.has(type)) return addHalves(type, a, b);
  if (type != Type::F32) return a + b;
  // In global memory, the manual says, this flushes subnormal numbers.
  auto value = [&](uint32_t bits) { return flushIf(!shared, bitCast<float>(bits)); };
  return bitCast<uint32_t>(canonical(flushIf(!shared, value(a) + value(b))));
}

template <class U>
U updated(const Mode& mode, bool shared, U old, U b, U c) {
  using Signed = std::make_signed_t<U>;
  bool less = isSigned(mode.type) ? Signed(old) < Signed(b) : old < b;
  switch (mode.variant) {
    case kAnd:
      return old & b;
    case kOr:
      return old | b;
    case kXor:
      return old ^ b;
    case kExchange:
      return b;
    case kSwapIfEqual:
      return old == b ? c : old;
    case kAdd:
      return static_cast<U>(sum(mode.type, shared, old, b));
    case kIncrement:
      return old >= b ? 0 : old + 1;
    case kDecrement:
      return old == 0 || old > b ? b : old - 1;
    case kMin:
      return less ? old : b;
    default:
      return less ? b : old;
  }
}

// The operands are d, the address, b and c. The mode's count is 0 for red, which does not read for
// its thread.
template <class U>
void update(Warp& warp, const Instruction& in, Mask active) {
  Addresses addresses(warp, in, 1);
  Places places = locate(warp, in, active, addresses, sizeof(U), Use::Atomic);
  if (in.mode.count && !isFloat(in.mode.type)) warp.notePoll(in, addresses[firstLane(active)]);
  const Order order = in.mode.order;
  for (int lane : Lanes(active)) {
    bool shared = places.shared & laneBit(lane);
    U* location = reinterpret_cast<U*>(places.host[lane]);
    U b = laneValue<U>(&warp.row(in, 2), lane), c = laneValue<U>(&warp.row(in, 3), lane);
    U old = __atomic_load_n(location, __ATOMIC_RELAXED), next;
    do {
      next = updated(in.mode, shared, old, b, c);
    } while (!__atomic_compare_exchange_n(location, &old, next, true, __ATOMIC_SEQ_CST,
                                          __ATOMIC_RELAXED));
    warp.grid.changes += next != old;
    writeValue(&warp.row(in, 0), lane, sizeof(U) == 8, old);

    HappensBefore& before = warp.block.order;
    if (in.mode.count)
      before.observe(warp.index, lane, location,
                     order == Order::Acquire || order == Order::AcquireRelease);
    if (shared)
      touchShared(warp, in, laneBit(lane), places.host[lane], sizeof(U), AccessKind::StrongWrite);
    if (in.mode.variant != kSwapIfEqual || old == b)
      before.publish(warp.index, lane, location, order >= Order::Release);
  }
}

TypeSet typesFor(int operation) {
  switch (operation) {
    case kSwapIfEqual:
      return kBits;
    case kAdd:
      return kFloats | kHalves | TypeSet{Type::U32, Type::S32, Type::U64};
    case kIncrement:
    case kDecrement:
      return {Type::U32};
    case kMin:
    case kMax:
      return {Type::U32, Type::S32, Type::U64, Type::S64};
    default:
      return {Type::B32, Type::B64};
  }
}

void decodeAtomic(Decoder& d) {
  const bool returns = d.opcode() == "atom";
  Mode mode;
  mode.count = returns;
  mode.order = static_cast<Order>(
      int(Order::Relaxed) + std::max(0, d.choice({"relaxed", "acquire", "release", "acq_rel"})));
  takeScope(d);
  mode.space = takeSpace(d);
  d.require(
      mode.space == Space::Generic || mode.space == Space::Global || mode.space == Space::Shared,
      "atomics work on global and shared memory only");
  mode.variant =
      d.requiredChoice({"and", "or", "xor", "exch", "cas", "add", "inc", "dec", "min", "max"});
  d.require(returns || (mode.variant != kExchange && mode.variant != kSwapIfEqual),
            "only atom can exchange");
  Type type = mode.type = d.type(typesFor(mode.variant));
  if (kHalves.has(type)) d.requiredChoice({"noftz"});
  if (isBfloat(type)) d.requireTarget(90);

  size_t first = returns, values = mode.variant == kSwapIfEqual ? 2 : 1;
  d.operandCount(first + 1 + values + takeLevel2Hints(d));
  Address address = d.address(first, mode);
  auto value = [&](size_t index) { return d.source(d.elements(d.operand(index), 1)[0], type); };
  std::vector<Slot> reads{address.base, value(first + 1), value(first + values)};
  Slot result = returns ? d.destination(d.elements(d.operand(0), 1)[0], type) : d.temporary(type);
  Handler handler = bitsOf(type) == 16   ? update<uint16_t>
                    : bitsOf(type) == 32 ? update<uint32_t>
                                         : update<uint64_t>;
  d.emit(handler, {result}, reads, mode).offset = address.offset;
}

}  // namespace

void addAtomics(Opcodes& opcodes) {
  for (auto name : {"atom", "red"}) opcodes.add(name, decodeAtomic);
}

}  // namespace ptx
