// The mbarrier instructions. The opaque state that mbarrier.arrive returns is the phase's number.
#include "memory_modifiers.h"
#include "opcodes.h"
#include "ptx/memory_model/access.h"

namespace ptx {
namespace {

// Every mbarrier instruction is decoded to three operands: a result, the address and a value. Some
// use only the address.
constexpr int kResult = 0, kAddress = 1, kValue = 2;

using Operation = void (*)(Mbarriers& mbarriers, const Mbarriers::Call& call, uint32_t value);

SharedLocation locationOf(Warp& warp, const Instruction& in, int lane) {
  return locateInCluster(warp, in, lane, in.mode.space, Addresses(warp, in, kAddress)[lane],
                         Mbarriers::kBytes, Mbarriers::kBytes);
}

template <Operation operate>
void forEachLane(Warp& warp, const Instruction& in, Mask active) {
  for (int lane : Lanes(active)) {
    auto [block, offset] = locationOf(warp, in, lane);
    operate(block.mbarriers, {warp, in, laneBit(lane), offset}, warp.row(in, kValue)[lane]);
  }
}

void initialize(Mbarriers& mbarriers, const Mbarriers::Call& call, uint32_t count) {
  mbarriers.initialize(call, count);
}

void invalidate(Mbarriers& mbarriers, const Mbarriers::Call& call, uint32_t) {
  mbarriers.invalidate(call);
}

void expect(Mbarriers& mbarriers, const Mbarriers::Call& call, uint32_t bytes) {
  mbarriers.expectBytes(call, bytes);
}

void arrive(Mbarriers& mbarriers, const Mbarriers::Call& call, uint32_t count) {
  uint64_t phase = mbarriers.arrive(call, count);
  writeValue(&call.warp.row(call.in, kResult), firstLane(call.lanes), true, phase);
}

void expectAndArrive(Mbarriers& mbarriers, const Mbarriers::Call& call, uint32_t bytes) {
  expect(mbarriers, call, bytes);
  arrive(mbarriers, call, 1);
}

// test_wait and try_wait. Lanes with the same address and the same phase operand are tested
// together, so they get the same result. Only the lowest bit of a parity or a state is used,
// because Triton passes -1 for 1.
void test(Warp& warp, const Instruction& in, Mask active) {
  while (active) {
    int first = firstLane(active);
    uint32_t value = warp.row(in, kValue)[first], offset = locationOf(warp, in, first).offset;
    const Row& addresses = warp.row(in, kAddress);
    Mask lanes =
        active & addresses.whereEqual(addresses[first]) & warp.row(in, kValue).whereEqual(value);
    bool ended = warp.block.mbarriers.test({warp, in, lanes, offset}, value % 2);
    if (!ended) warp.noteFailedWait(in, first, offset);
    for (int lane : Lanes(lanes)) warp.row(in, kResult)[lane] = ended ? kTrue : 0;
    active &= ~lanes;
  }
}

Mode takeMode(Decoder& d, int target, std::string_view order = "") {
  d.requireTarget(target);
  Mode mode;
  if (!order.empty()) {
    if (d.choice({order, "relaxed"}) == 1) mode.order = Order::Relaxed;
    const bool releases = order == "release" && mode.order != Order::Relaxed;
    if (d.choice({"cta", "cluster"}) == 1 && releases) emitClusterRelease(d);
  }
  // Only arrive and expect_tx can operate on another block's mbarrier.
  if (d.opcode() == "mbarrier.arrive" || d.opcode() == "mbarrier.expect_tx") {
    takeClusterSpace(d, mode);
  } else {
    mode.space = takeSpace(d);
  }
  d.require(mode.space == Space::Generic || mode.space == Space::Shared,
            "an mbarrier lies in shared memory");
  d.type({Type::B64});
  return mode;
}

void emit(Decoder& d, Handler handler, Mode mode, Slot result, size_t addressIndex, Slot value) {
  Address address = d.address(addressIndex, mode);
  d.emit(handler, {result}, {address.base, value}, mode).offset = address.offset;
}

void decodeInitialize(Decoder& d) {
  d.operandCount(2);
  emit(d, forEachLane<initialize>, takeMode(d, 80), d.temporary(Type::B32), 0,
       d.source(1, Type::U32));
}

void decodeInvalidate(Decoder& d) {
  d.operandCount(1);
  emit(d, forEachLane<invalidate>, takeMode(d, 80), d.temporary(Type::B32), 0, d.constant(0));
}

void decodeExpect(Decoder& d) {
  d.operandCount(2);
  emit(d, forEachLane<expect>, takeMode(d, 90, "relaxed"), d.temporary(Type::B32), 0,
       d.source(1, Type::U32));
}

void decodeArrive(Decoder& d) {
  const bool expects = d.flag("expect_tx");
  d.operandCount(expects ? 3 : 2, 3);
  const Mode mode = takeMode(d, d.has(2) ? 90 : 80, "release");
  d.require(mode.space != Space::Shared || !mode.remote || d.operand(0).name == "_",
            "with .shared::cluster, the result must be _");
  emit(d, expects ? forEachLane<expectAndArrive> : forEachLane<arrive>, mode,
       d.destination(0, Type::B64), 1, d.has(2) ? d.source(2, Type::U32) : d.constant(1));
}

// The time limit of try_wait is only a hint. It is ignored, and try_wait never suspends the thread.
void decodeTest(Decoder& d) {
  const bool tries = d.opcode() == "mbarrier.try_wait";
  d.operandCount(3, tries ? 4 : 3);
  emit(d, test, takeMode(d, tries ? 90 : 80, "acquire"), d.destination(0, Type::Pred), 1,
       d.source(2, d.flag("parity") ? Type::U32 : Type::B64));
}

}  // namespace

void addMbarriers(Opcodes& opcodes) {
  opcodes.add("mbarrier.init", decodeInitialize);
  opcodes.add("mbarrier.inval", decodeInvalidate);
  opcodes.add("mbarrier.expect_tx", decodeExpect);
  opcodes.add("mbarrier.arrive", decodeArrive);
  for (auto name : {"mbarrier.test_wait", "mbarrier.try_wait"}) opcodes.add(name, decodeTest);
}

}  // namespace ptx
