#include "barriers.h"

#include <algorithm>

#include "block.h"

namespace ptx {
namespace {

BarrierKind kindOf(const Instruction& in) { return static_cast<BarrierKind>(in.mode.variant); }
bool reduces(const Instruction& in) { return kindOf(in) >= BarrierKind::Count; }

}  // namespace

void Barriers::Barrier::clear() {
  present = arrivedWarps = votesFor = votesAgainst = 0;
  known.clear();
  waiters.clear();
}

void Barriers::reset() {
  for (Barrier& barrier : barriers_) barrier.clear();
}

void Barriers::arrive(Warp& warp, const Instruction& in, const LaneGroup& group, uint32_t id,
                      uint32_t threads, Mask votes) {
  Barrier& barrier = barriers_[id];
  if (barrier.arrivedWarps++ == 0) {
    barrier.threads = threads;
    barrier.first = &in;
  }
  auto named = [&](uint32_t count) {
    return count ? count : uint32_t(block_.warps.size() * kLanes);
  };
  if (named(threads) != named(barrier.threads) || reduces(in) != reduces(*barrier.first)) {
    warp.fault(FaultKind::IllegalInstruction, in, firstLane(group.lanes()),
               "barrier " + std::to_string(id) +
                   " is in use with another thread count or operation, from line " +
                   std::to_string(barrier.first->line));
  }
  if (barrier.present & laneBit(warp.index)) {
    warp.fault(FaultKind::IllegalInstruction, in, firstLane(group.lanes()),
               "this warp comes to barrier " + std::to_string(id) +
                   " a second time before that has completed");
  }
  barrier.present |= laneBit(warp.index);
  barrier.votesFor += __builtin_popcount(votes);
  barrier.votesAgainst += __builtin_popcount(group.lanes() & ~votes);
  // Lanes that have exited count as having arrived.
  block_.order.release(warp.id, kAllLanes, barrier.known);
  if (kindOf(in) != BarrierKind::Arrive) {
    warp.blocked = true;
    barrier.waiters.push_back({&warp, &in, group});
  }
  releaseIfComplete(barrier);
}

uint32_t Barriers::expectedWarps(const Barrier& barrier) const {
  if (barrier.threads) return barrier.threads / kLanes;
  return std::count_if(block_.warps.begin(), block_.warps.end(),
                       [](const Warp& warp) { return warp.live(); });
}

void Barriers::releaseIfComplete(Barrier& barrier) {
  if (barrier.arrivedWarps == 0 || barrier.arrivedWarps < expectedWarps(barrier)) return;
  bool everyone =
      barrier.waiters.size() == (barrier.threads ? block_.warps.size() : expectedWarps(barrier));
  // The shortcut of orderAll() would also order the cluster's other blocks.
  const bool ordersAll = everyone && !block_.hasPeers;
  if (ordersAll) {
    block_.order.orderAll();
  } else if (everyone) {
    for (const Warp& warp : block_.warps) {
      if (!warp.live()) block_.order.release(warp.id, kAllLanes, barrier.known);
    }
  }
  for (const Waiter& waiter : barrier.waiters) {
    if (!ordersAll) block_.order.adopt(waiter.warp->id, kAllLanes, barrier.known);
    waiter.warp->blocked = false;
    switch (kindOf(*waiter.in)) {
      case BarrierKind::Count:
        waiter.group.writeAll(0, barrier.votesFor);
        break;
      case BarrierKind::All:
        waiter.group.writeAll(0, barrier.votesAgainst ? 0 : kTrue);
        break;
      case BarrierKind::Any:
        waiter.group.writeAll(0, barrier.votesFor ? kTrue : 0);
        break;
      default:
        break;
    }
  }
  barrier.clear();
}

void Barriers::warpExited() {
  for (Barrier& barrier : barriers_) releaseIfComplete(barrier);
}

void Barriers::faultIfWaiting() const {
  const Waiter* first = nullptr;
  std::string problem = "deadlock: no thread can run";
  for (uint32_t id = 0; id < kCount; ++id) {
    const Barrier& barrier = barriers_[id];
    if (barrier.waiters.empty()) continue;
    if (!first) first = &barrier.waiters.front();
    problem += ", and barrier " + std::to_string(id) + " (line " +
               std::to_string(barrier.waiters.front().in->line) + ") has " +
               std::to_string(barrier.arrivedWarps * kLanes) + " of its " +
               std::to_string(expectedWarps(barrier) * kLanes) + " threads";
  }
  if (first)
    first->warp->fault(FaultKind::Deadlock, *first->in, firstLane(first->group.lanes()), problem);
}

}  // namespace ptx
