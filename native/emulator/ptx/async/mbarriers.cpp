#include "mbarriers.h"

#include <utility>

#include "ptx/memory_model/access.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

constexpr int64_t kMaxCount = (1 << 20) - 1;

Access accessBy(const Mbarriers::Call& call, AccessKind kind) {
  return accessOf(call.warp, call.in, call.lanes, call.offset, Mbarriers::kBytes, kind);
}

}  // namespace

std::string Mbarriers::nameOf(uint32_t offset) const {
  return "the mbarrier at offset " + std::to_string(offset) + block_.inCluster();
}

void Mbarriers::misuse(const Call& call, const std::string& problem, FaultKind kind) const {
  call.warp.fault(kind, call.in, firstLane(call.lanes), nameOf(call.offset) + " " + problem);
}

Mbarriers::Object& Mbarriers::find(const Call& call) {
  auto found = objects_.find(call.offset);
  if (found == objects_.end()) misuse(call, "has not been initialized, or was invalidated");
  Object& object = found->second;
  const Access& first = object.initialization;
  if (block_.order.unordered(first.warp, first.lanes, first.time, call.warp.id, call.lanes) &&
      !block_.order.isOrderedAfter(call.warp.id, call.lanes, object.agent, object.initializedAt)) {
    faultRace(call.warp, call.in, call.offset, accessBy(call, AccessKind::StrongWrite), first);
  }
  return object;
}

void Mbarriers::noteIfRemote(const Call& call, Object& object) const {
  if (&call.warp.block != &block_)
    object.visits.push_back({&call.warp, &call.in, firstLane(call.lanes), block_.order.now()});
}

void Mbarriers::fenceInitializations(const Warp& warp, Mask lanes) {
  HappensBefore& order = block_.order;
  for (const auto& [offset, object] : objects_) {
    const Access& first = object.initialization;
    if (first.time <= order.orderedUpTo()) continue;
    for (int lane : Lanes(lanes)) {
      if (!order.unordered(first.warp, first.lanes, first.time, warp.id, laneBit(lane)))
        order.fenceAgent(warp.id, lane, object.agent, object.initializedAt);
    }
  }
}

void Mbarriers::initialize(const Call& call, uint32_t count) {
  if (count < 1 || count > kMaxCount)
    misuse(call, "is given the count " + std::to_string(count) + ", which must be 1 to 2^20 - 1");
  if (objects_.count(call.offset)) misuse(call, "is initialized again without an mbarrier.inval");
  recordSharedAccess(call.warp, call.in, call.lanes, &block_.shared[call.offset], kBytes,
                     AccessKind::Mbarrier);
  Agent& agent = agents_[call.offset];
  if (!agent) agent = block_.order.addAgent();
  Object& object = objects_[call.offset];
  object.initialization = accessBy(call, AccessKind::Write);
  object.offset = call.offset;
  object.agent = agent;
  object.initializedAt = block_.order.tick();
  object.count = object.pending = count;
  ++call.warp.grid.changes;
}

void Mbarriers::release(uint32_t offset, Object& object) {
  for (const auto* copies : {&object.loads, &object.transferred}) {
    if (!copies->empty()) copies->front().fault("a bulk load is in flight when its mbarrier ends");
  }
  block_.races.forget(offset, kBytes);
}

void Mbarriers::invalidate(const Call& call) {
  Object& object = find(call);
  for (const Visit& visit : object.visits) {
    if (!block_.order.unordered(visit.warp->id, laneBit(visit.lane), visit.time, call.warp.id,
                                call.lanes))
      continue;
    misuse(call,
           "may be invalidated before another block's operation at PTX line " +
               std::to_string(visit.in->line),
           FaultKind::Race);
  }
  release(call.offset, object);
  objects_.erase(call.offset);
  recordSharedAccess(call.warp, call.in, call.lanes, &block_.shared[call.offset], kBytes,
                     AccessKind::Read);
}

void Mbarriers::finish() {
  for (auto& [offset, object] : objects_) {
    release(offset, object);
    for (const Visit& visit : object.visits) block_.noteVisit(visit);
  }
  objects_.clear();
}

void Mbarriers::expectBytes(const Call& call, uint32_t bytes) {
  Object& object = find(call);
  noteIfRemote(call, object);
  object.bytes += bytes;
  if (object.bytes > kMaxCount)
    misuse(call, "expects " + std::to_string(object.bytes) + " bytes, but holds up to 2^20 - 1");
}

uint64_t Mbarriers::arrive(const Call& call, uint32_t count) {
  Object& object = find(call);
  if (count < 1 || count > object.pending) {
    misuse(call, "gets " + std::to_string(count) + " arrivals where its phase lacks " +
                     std::to_string(object.pending));
  }
  if (!object.seen) misuse(call, "gets an arrival before any wait has seen its last phase end");
  noteIfRemote(call, object);
  if (call.in.mode.order == Order::Relaxed) {
    block_.order.releaseFenced(call.warp.id, call.lanes, object.arrived);
  } else {
    block_.order.release(call.warp.id, call.lanes, object.arrived);
  }
  object.pending -= count;
  ++call.warp.grid.changes;
  uint64_t phase = object.phase;
  endPhaseIfComplete(object);
  return phase;
}

void Mbarriers::faultEarlyBytes(const Object& object, const BulkCopy& copy) const {
  copy.fault(nameOf(object.offset) +
             " may count these bytes in a phase that does not expect them, since nothing orders "
             "them after that phase's end");
}

void Mbarriers::addLoad(const Call& call, BulkCopy copy) {
  Object& object = find(call);
  if (copy.isRemote() &&
      !block_.order.isOrderedAfter(call.warp.id, call.lanes, object.agent, object.endedAt)) {
    faultEarlyBytes(object, copy);
  }
  object.loads.push_back(std::move(copy));
  ++call.warp.grid.changes;
}

void Mbarriers::endPhaseIfComplete(Object& object) {
  if (object.pending != 0 || object.bytes != 0) return;
  for (const BulkCopy& copy : object.loads) {
    if (copy.isRemote()) faultEarlyBytes(object, copy);
  }
  for (const BulkCopy& copy : object.transferred) copy.completeLoad(object.agent);
  if (!object.transferred.empty() || block_.hasPeers)
    object.endedAt = block_.order.releaseAgent(object.agent, object.arrived);
  object.transferred.clear();
  object.completed = object.arrived;
  object.pending = object.count;
  object.polled = object.seen = false;
  ++object.phase;
}

bool Mbarriers::test(const Call& call, uint32_t parity) {
  Object& object = find(call);
  auto ended = [&] { return object.phase % 2 != parity; };
  if (!ended() && object.pending == 0 && !object.loads.empty()) {
    ++call.warp.grid.changes;
    if (!std::exchange(object.polled, true)) return false;
    while (!ended() && !object.loads.empty()) {
      object.bytes -= object.loads.back().bytes();
      object.transferred.push_back(std::move(object.loads.back()));
      object.loads.pop_back();
      endPhaseIfComplete(object);
    }
  }
  if (ended() && call.in.mode.order != Order::Relaxed)
    block_.order.learn(call.warp.id, call.lanes, object.completed);
  if (ended() && !std::exchange(object.seen, true)) object.visits.clear();
  return ended();
}

std::string Mbarriers::describe(uint32_t offset) const {
  std::string name = nameOf(offset);
  auto found = objects_.find(offset);
  if (found == objects_.end()) return name + " was invalidated";
  const Object& object = found->second;
  int64_t bytes = object.bytes;
  for (const BulkCopy& copy : object.loads) bytes -= copy.bytes();
  return "phase " + std::to_string(object.phase) + " of " + name + " lacks " +
         std::to_string(object.pending) + " of its " + std::to_string(object.count) +
         " arrivals, and " +
         (bytes < 0 ? "gets " + std::to_string(-bytes) + " bytes more than it expects"
                    : "expects " + std::to_string(bytes) + " bytes that no copy brings");
}

}  // namespace ptx
