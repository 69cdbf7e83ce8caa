// Barriers and fences.
#include <atomic>

#include "memory_modifiers.h"
#include "opcodes.h"
#include "ptx/run/block.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

uint32_t uniformValue(Warp& warp, const Instruction& in, const LaneGroup& group, int operand) {
  Row values = group.read(operand);
  uint32_t value = values[firstLane(group.lanes())];
  if (Mask others = group.lanes() & ~values.whereEqual(value)) {
    warp.fault(FaultKind::IllegalInstruction, in, firstLane(others),
               "divergent barrier: the lanes of a warp name different barriers or thread counts");
  }
  return value;
}

// The operands are the result, the barrier, the thread count or 0, and the predicate.
void arrive(Warp& warp, const Instruction& in, const LaneGroup& group) {
  uint32_t id = uniformValue(warp, in, group, 1), threads = uniformValue(warp, in, group, 2);
  bool needsCount = static_cast<BarrierKind>(in.mode.variant) == BarrierKind::Arrive;
  if (id >= Barriers::kCount || threads % kLanes != 0 || (needsCount && threads == 0)) {
    warp.fault(
        FaultKind::IllegalInstruction, in, firstLane(group.lanes()),
        "barrier " + std::to_string(id) + " for " + std::to_string(threads) +
            " threads: the barrier must be below 16, and the count a positive multiple of 32");
  }
  warp.block.barriers.arrive(warp, in, group, id, threads,
                             group.read(3).whereTrue() & group.lanes());
}

void decodeBarrier(Decoder& d) {
  d.flag("cta");
  Mode mode;
  mode.aligned = d.opcode() == "bar" || d.flag("aligned");
  int kind = d.requiredChoice({"sync", "arrive", "red"});
  const size_t reduces = kind == int(BarrierKind::Count);
  if (reduces) kind += d.requiredChoice({"popc", "and", "or"});
  mode.variant = kind;
  d.operandCount(reduces ? 3 : kind == int(BarrierKind::Arrive) ? 2 : 1, reduces ? 4 : 2);

  bool counted = d.has(1 + 2 * reduces);
  Slot result = d.temporary(Type::U32), vote = d.constant(0);
  if (reduces) {
    result = d.destination(0, d.type({kind == int(BarrierKind::Count) ? Type::U32 : Type::Pred}));
    vote = d.source(2 + counted, Type::Pred);
  }
  Slot threads = counted ? d.source(reduces + 1, Type::U32) : d.constant(0);
  d.emitCollective(arrive, {result},
                   {d.source(reduces, Type::U32), threads, vote, d.constant(kAllLanes)}, mode);
}

void synchronizeLanes(Warp& warp, const Instruction&, const LaneGroup& group) {
  warp.block.order.synchronize(warp.id, group.lanes());
}

void decodeWarpBarrier(Decoder& d) {
  d.operandCount(1);
  d.emitCollective(synchronizeLanes, {}, {d.source(0, Type::B32)}, {});
}

void fence(Warp& warp, const Instruction&, Mask active) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (int lane : Lanes(active)) warp.block.order.fence(warp.id, lane);
}

void proxyFence(Warp& warp, const Instruction&, Mask active) {
  warp.block.order.pass(Fence::Proxy, warp.id, active);
}

// Races are detected in shared memory only, so fence.proxy.async.global does nothing.
void decodeProxyFence(Decoder& d) {
  d.requireTarget(90);
  d.operandCount(0);
  if (d.choice({"global", "shared::cta", "shared::cluster"}) != 0) d.emit(proxyFence, {}, {});
}

void initializationFence(Warp& warp, const Instruction&, Mask active) {
  warp.block.mbarriers.fenceInitializations(warp, active);
}

void decodeInitializationFence(Decoder& d) {
  d.requireTarget(90);
  d.operandCount(0);
  for (auto name : {"release", "cluster"}) d.requiredChoice({name});
  d.emit(initializationFence, {}, {});
}

void releaseToCluster(Warp& warp, const Instruction&, Mask active) {
  warp.block.order.pass(Fence::Cluster, warp.id, active);
}

void decodeFence(Decoder& d) {
  if (d.opcode() == "membar") {
    if (d.requiredChoice({"cta", "gl", "sys"}) != 0) emitClusterRelease(d);
  } else {
    takeRequiredScope(d, d.choice({"acquire", "sc", "acq_rel", "release"}) != 0);
  }
  d.operandCount(0);
  d.emit(fence, {}, {});
}

void sleep(Warp& warp, const Instruction& in, Mask active) {
  warp.grid.clock += warp.row(in, 0)[firstLane(active)];
  warp.noteSleep();
}

void decodeSleep(Decoder& d) {
  d.requireTarget(70);
  d.operandCount(1);
  d.emit(sleep, {}, {d.source(0, d.type({Type::U32}))});
}

}  // namespace

void emitClusterRelease(Decoder& d) { d.emit(releaseToCluster, {}, {}); }

void addSynchronization(Opcodes& opcodes) {
  for (auto name : {"bar", "barrier"}) opcodes.add(name, decodeBarrier);
  for (auto name : {"membar", "fence"}) opcodes.add(name, decodeFence);
  opcodes.add("fence.proxy.async", decodeProxyFence);
  opcodes.add("fence.mbarrier_init", decodeInitializationFence);
  opcodes.add("bar.warp.sync", decodeWarpBarrier);
  opcodes.add("nanosleep", decodeSleep);
}

}  // namespace ptx
