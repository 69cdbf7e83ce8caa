#include "mbarriers.h"

#include <utility>

#include "ptx/memory_model/access.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

constexpr int64_t kMaxCount = (1 << 20) - 1;

[[noreturn]] void misuse(const Mbarriers::Call& call, const std::string& problem) {
  call.warp.fault(FaultKind::IllegalInstruction, call.in, firstLane(call.lanes),
                  "the mbarrier at offset " + std::to_string(call.offset) + " " + problem);
}

Access accessBy(const Mbarriers::Call& call, AccessKind kind) {
  return accessOf(call.warp, call.in, call.lanes, call.offset, Mbarriers::kBytes, kind);
}

}  // namespace

Mbarriers::Object& Mbarriers::find(const Call& call) {
  auto found = objects_.find(call.offset);
  if (found == objects_.end()) misuse(call, "has not been initialized, or was invalidated");
  const Access& first = found->second.initialization;
  if (block_.order.unordered(first.warp, first.lanes, first.time, call.warp.index, call.lanes))
    faultRace(call.warp, call.in, call.offset, accessBy(call, AccessKind::StrongWrite), first);
  return found->second;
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
  object.agent = agent;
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
  release(call.offset, find(call));
  objects_.erase(call.offset);
  recordSharedAccess(call.warp, call.in, call.lanes, &block_.shared[call.offset], kBytes,
                     AccessKind::Read);
}

void Mbarriers::finish() {
  for (auto& [offset, object] : objects_) release(offset, object);
  objects_.clear();
}

void Mbarriers::expectBytes(const Call& call, uint32_t bytes) {
  Object& object = find(call);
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
  if (call.in.mode.order != Order::Relaxed)
    block_.order.release(call.warp.index, call.lanes, object.arrived);
  object.pending -= count;
  ++call.warp.grid.changes;
  uint64_t phase = object.phase;
  endPhaseIfComplete(object);
  return phase;
}

void Mbarriers::addLoad(const Call& call, BulkCopy copy) {
  find(call).loads.push_back(std::move(copy));
  ++call.warp.grid.changes;
}

void Mbarriers::endPhaseIfComplete(Object& object) {
  if (object.pending != 0 || object.bytes != 0) return;
  for (const BulkCopy& copy : object.transferred) copy.completeLoad(object.agent);
  if (!object.transferred.empty()) block_.order.releaseAgent(object.agent, object.arrived);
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
    block_.order.learn(call.warp.index, call.lanes, object.completed);
  object.seen |= ended();
  return ended();
}

std::string Mbarriers::describe(uint32_t offset) const {
  std::string name = "the mbarrier at offset " + std::to_string(offset);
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
