// ld, ldu, st, and the instructions that manage caches.
#include <atomic>

#include "lanewise.h"
#include "memory_modifiers.h"
#include "opcodes.h"
#include "ptx/memory_model/access.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

constexpr TypeSet kMemoryTypes = kScalars | TypeSet{Type::B8, Type::U8, Type::S8};
constexpr uint32_t kWidestAccess = 16, kCacheLine = 128;

template <class T>
void load(Warp& warp, const Instruction& in, Mask active) {
  const uint32_t size = sizeof(T) * in.writes;
  const bool strong = in.mode.order != Order::Weak;
  Addresses addresses(warp, in, in.writes);
  HostAddresses located = locate(warp, in, active, addresses, size, Use::Read);
  for (int lane : Lanes(located.shared)) {
    recordSharedAccess(warp, in, laneBit(lane), located.host[lane], size,
                       strong ? AccessKind::StrongRead : AccessKind::Read);
  }
  if (strong) warp.notePoll(in, addresses[firstLane(active)]);
  for (int i = 0; i < in.writes; ++i) {
    Row* destination = &warp.row(in, i);
    for (int lane : Lanes(active)) {
      T value;
      std::memcpy(&value, located.host[lane] + sizeof(T) * i, sizeof(T));
      writeValue(destination, lane, sizeof(T) == 8, static_cast<uint64_t>(value));
    }
  }
  if (!strong) return;
  std::atomic_thread_fence(std::memory_order_acquire);
  for (int lane : Lanes(active)) {
    warp.block.order.observe(warp.id, lane, located.host[lane], in.mode.order == Order::Acquire);
  }
}

// Whether a store counts as setting a flag, and so does not race with atomic or volatile reads. The
// memory model allows any volatile accesses to race, but volatile often hides a missing barrier. So
// a volatile store counts only if its thread executed a fence before it.
bool isFlagStore(const Warp& warp, const Instruction& in, int lane) {
  return in.mode.order > Order::Volatile ||
         (in.mode.order == Order::Volatile && warp.block.order.hasFenced(warp.id, lane));
}

template <class T, int count>
void store(Warp& warp, const Instruction& in, Mask active) {
  constexpr uint32_t size = sizeof(T) * count;
  HostAddresses located = locate(warp, in, active, Addresses(warp, in, count), size, Use::Write);
  if (in.mode.order != Order::Weak) std::atomic_thread_fence(std::memory_order_release);
  for (int lane : Lanes(active)) {
    T values[count];
    for (int i = 0; i < count; ++i) values[i] = laneValue<T>(&warp.row(in, i), lane);
    bool changed = overwrite(located.host[lane], reinterpret_cast<const uint8_t*>(values), size);
    warp.grid.changes += changed;
    bool flag = isFlagStore(warp, in, lane);
    if (located.shared & laneBit(lane)) {
      recordSharedAccess(warp, in, laneBit(lane), located.host[lane], size,
                         flag ? AccessKind::StrongWrite : AccessKind::Write, !changed);
    }
    if (flag)
      warp.block.order.publish(warp.id, lane, located.host[lane], in.mode.order == Order::Release);
  }
}

template <class T>
Handler storeHandler(int count) {
  return count == 1 ? store<T, 1> : count == 2 ? store<T, 2> : store<T, 4>;
}

Mode takeMode(Decoder& d, bool loads) {
  Mode mode;
  int order = d.choice({"weak", "volatile", "relaxed", loads ? "acquire" : "release"});
  mode.order = order == 3 && !loads ? Order::Release : static_cast<Order>(std::max(order, 0));
  if (mode.order > Order::Volatile) takeRequiredScope(d, mode.order == Order::Release);
  if (mode.order == Order::Relaxed) d.flag("mmio");
  takeClusterSpace(d, mode);
  const bool weak = mode.order == Order::Weak, global = mode.space <= Space::Global;
  d.require(weak || global || mode.space == Space::Shared || mode.order == Order::Volatile,
            "only global and shared memory have a memory order");
  if (weak && loads && mode.space == Space::Global) d.flag("nc");
  if (weak) loads ? d.choice({"ca", "cg", "cs", "lu", "cv"}) : d.choice({"wb", "cg", "cs", "wt"});
  if (global && mode.order != Order::Volatile) {
    d.choice({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
              "L1::no_allocate"});
  }
  d.operandCount(2 + (global ? takeL2Hints(d) : 0));
  mode.count = takeVectorLength(d);
  mode.type = d.type(kMemoryTypes);
  d.require(uint32_t(mode.count * bytesOf(mode.type)) <= kWidestAccess,
            "a vector may have at most 128 bits");
  return mode;
}

void decodeLoad(Decoder& d) {
  Mode mode = takeMode(d, true);
  Address address = d.address(1, mode);
  std::vector<Slot> destinations;
  for (const Operand& element : d.elements(d.operand(0), mode.count)) {
    destinations.push_back(d.wideDestination(element, mode.type));
  }
  Handler handler =
      bitsOf(mode.type) == 8
          ? (isSigned(mode.type) ? load<int8_t> : load<uint8_t>)
          : byInteger(mode.type, [](auto value) -> Handler { return load<decltype(value)>; });
  d.emit(handler, destinations, {address.base}, mode).offset = address.offset;
}

void decodeStore(Decoder& d) {
  Mode mode = takeMode(d, false);
  Address address = d.address(0, mode);
  d.require(mode.space != Space::Const && mode.space != Space::Param,
            "that state space is read-only");
  std::vector<Slot> reads;
  for (const Operand& element : d.elements(d.operand(1), mode.count))
    reads.push_back(d.wideSource(element, mode.type));
  reads.push_back(address.base);
  int bits = bitsOf(mode.type);
  Handler handler = bits == 8    ? storeHandler<uint8_t>(mode.count)
                    : bits == 16 ? storeHandler<uint16_t>(mode.count)
                    : bits == 32 ? storeHandler<uint32_t>(mode.count)
                                 : storeHandler<uint64_t>(mode.count);
  d.emit(handler, {}, reads, mode).offset = address.offset;
  if (mode.order != Order::Weak && mode.space <= Space::Global) d.emit(Flow::AfterSignal);
}

// A prefetch never faults, whatever its address, so this checks the syntax and emits nothing.
void decodePrefetch(Decoder& d) {
  Mode mode;
  mode.space = takeSpace(d);
  if (d.opcode() == "prefetch" && d.flag("tensormap")) {
    d.requireTarget(90);
    d.require(
        mode.space == Space::Generic || mode.space == Space::Const || mode.space == Space::Param,
        "a tensor map is prefetched by a generic, .const or .param address");
  } else if (d.requiredChoice({"L1", "L2", "L2::evict_last", "L2::evict_normal"}) >= 2) {
    d.requireTarget(80);
  }
  d.operandCount(d.opcode() == "applypriority" ? 2 : 1);
  d.address(0, mode);
}

// The memory's contents are undefined after discard, so it is filled with NaN.
void discard(Warp& warp, const Instruction& in, Mask active) {
  HostAddresses located = locate(warp, in, active, Addresses(warp, in, 0), kCacheLine, Use::Write);
  for (int lane : Lanes(active)) std::memset(located.host[lane], kPoisonByte, kCacheLine);
}

void decodeDiscard(Decoder& d) {
  d.requireTarget(80);
  d.flag("global");
  d.requiredChoice({"L2"});
  d.operandCount(2);
  d.require(d.immediate(1) == kCacheLine, "the size must be 128");
  Mode mode;
  mode.space = Space::Global;
  Address address = d.address(0, mode);
  d.emit(discard, {}, {address.base}, mode).offset = address.offset;
}

void decodeCreatePolicy(Decoder& d) {
  d.requireTarget(80);
  enum { kFractional, kRange, kConverted };
  const int kind = d.requiredChoice({"fractional", "range", "cvt"});
  if (kind == kConverted) {
    d.requiredChoice({"L2"});
  } else {
    d.requiredChoice(
        {"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
    d.choice({"L2::evict_first", "L2::evict_unchanged"});
  }
  if (kind == kRange) d.flag("global");
  if (kind == kFractional) {
    d.operandCount(1, 2);
    if (d.has(1)) d.source(1, Type::F32);
  }
  d.emit(copyHandler(Type::B64), {d.destination(0, d.type({Type::B64}))}, {d.constant(0)});
}

}  // namespace

void addLoadsAndStores(Opcodes& opcodes) {
  for (auto name : {"ld", "ldu"}) opcodes.add(name, decodeLoad);
  for (auto name : {"prefetch", "prefetchu", "applypriority"}) opcodes.add(name, decodePrefetch);
  opcodes.add("discard", decodeDiscard);
  opcodes.add("st", decodeStore);
  opcodes.add("createpolicy", decodeCreatePolicy);
}

}  // namespace ptx
