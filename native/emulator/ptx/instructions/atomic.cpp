// atom and red.
#include "memory_modifiers.h"
#include "opcodes.h"
#include "ptx/memory_model/access.h"
#include "ptx/memory_model/atomics.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

// The operands are each element of d, the address, each element of b, and c. `mode.count` is 1 for
// atom and 0 for red, which does not count as a read by its thread.
void update(Warp& warp, const Instruction& in, Mask active) {
  const uint32_t size = bytesOf(in.mode.type);
  const bool wide = size == 8;
  Addresses addresses(warp, in, in.writes);
  HostAddresses located = locate(warp, in, active, addresses, size * in.writes, Use::Atomic);
  if (in.mode.count && !isFloat(in.mode.type)) warp.notePoll(in, addresses[firstLane(active)]);
  const Order order = in.mode.order;
  HappensBefore& before = warp.block.order;
  for (int lane : Lanes(active)) {
    bool shared = located.shared & laneBit(lane);
    uint64_t values[4], c = readValue(&warp.row(in, 2 * in.writes + 1), lane, wide);
    for (int i = 0; i < in.writes; ++i)
      values[i] = readValue(&warp.row(in, in.writes + 1 + i), lane, wide) & lowBits(8 * size);
    for (int i = 0; i < in.writes; ++i) {
      uint8_t* location = located.host[lane] + i * size;
      auto [old, next] = updateAtomically(in.mode, shared, location, values[i], c);
      warp.grid.changes += next != old;
      writeValue(&warp.row(in, i), lane, wide, old);
      if (in.mode.count)
        before.observe(warp.id, lane, location,
                       order == Order::Acquire || order == Order::AcquireRelease);
      if (shared)
        recordSharedAccess(warp, in, laneBit(lane), location, size, AccessKind::StrongWrite);
      if (in.mode.variant != kCompareAndSwap || old == values[i])
        before.publish(warp.id, lane, location, order >= Order::Release);
    }
  }
}

TypeSet typesFor(int operation) {
  switch (operation) {
    case kCompareAndSwap:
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
  if (takeScope(d) != MemoryScope::Block && mode.order >= Order::Release) emitClusterRelease(d);
  takeClusterSpace(d, mode);
  d.require(
      mode.space == Space::Generic || mode.space == Space::Global || mode.space == Space::Shared,
      "atomics work on global and shared memory only");
  mode.variant =
      d.requiredChoice({"and", "or", "xor", "exch", "cas", "add", "inc", "dec", "min", "max"});
  d.require(returns || (mode.variant != kExchange && mode.variant != kCompareAndSwap),
            "only atom can exchange");
  Type type = mode.type = d.type(typesFor(mode.variant));
  if (kHalves.has(type)) d.requiredChoice({"noftz"});
  if (isBfloat(type)) d.requireTarget(90);

  const size_t length = takeVectorLength(d);
  if (length > 1) {
    d.requireTarget(90);
    d.require(
        mode.variant == kAdd && isFloat(type) && type != Type::F64 && mode.space != Space::Shared,
        "a vector needs .add on floats of up to 32 bits, in global memory");
  }

  size_t first = returns, values = mode.variant == kCompareAndSwap ? 2 : 1;
  d.operandCount(first + 1 + values + takeL2Hints(d));
  Address address = d.address(first, mode);
  std::vector<Slot> reads{address.base}, results;
  for (const Operand& element : d.elements(d.operand(first + 1), length))
    reads.push_back(d.source(element, type));
  reads.push_back(values == 2 ? d.source(first + 2, type) : reads.back());
  for (size_t i = 0; i < length; ++i) {
    results.push_back(returns ? d.destination(d.elements(d.operand(0), length)[i], type)
                              : d.temporary(type));
  }
  const bool signals = mode.space != Space::Shared && !isFloat(type);
  if (signals && returns && mode.order != Order::Release &&
      (mode.variant == kAdd || mode.variant == kIncrement))
    d.emit(Flow::BeforeTicket);
  d.emit(update, results, reads, mode).offset = address.offset;
  if (signals) d.emit(Flow::AfterSignal);
}

}  // namespace

void addAtomics(Opcodes& opcodes) {
  for (auto name : {"atom", "red"}) opcodes.add(name, decodeAtomic);
}

}  // namespace ptx
