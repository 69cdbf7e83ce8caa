#include "cluster_barrier.h"

#include <algorithm>
#include <utility>

#include "cluster.h"

namespace ptx {

void ClusterBarrier::reset(size_t warps) {
  states_.assign(warps, State::Absent);
  inUse_ = false;
  arrived_.clear();
}

void ClusterBarrier::arrive(Warp& warp, const Instruction& in, Mask lanes) {
  if (std::exchange(states_[warp.id], State::Arrived) != State::Absent) {
    warp.fault(FaultKind::IllegalInstruction, in, firstLane(lanes),
               "this warp arrives at the cluster's barrier a second time without a "
               "barrier.cluster.wait");
  }
  if (in.mode.order == Order::Relaxed) {
    cluster_.order.releaseFenced(warp.id, lanes, arrived_);
  } else {
    cluster_.order.pass(Fence::Cluster, warp.id, lanes);
    cluster_.order.release(warp.id, lanes, arrived_);
  }
  inUse_ = true;
  completeIfAllArrived();
}

void ClusterBarrier::wait(Warp& warp, const Instruction& in, Mask lanes) {
  if (states_[warp.id] == State::MayPass) return letPass(warp, lanes);
  warp.blocked = true;
  waiters_.push_back({&warp, &in, lanes});
}

const Warp* ClusterBarrier::firstMissing() const {
  for (size_t id = 0; id < states_.size(); ++id) {
    if (states_[id] != State::Arrived && cluster_.warp(id).live()) return &cluster_.warp(id);
  }
  return nullptr;
}

void ClusterBarrier::completeIfAllArrived() {
  if (!inUse_ || firstMissing()) return;
  inUse_ = false;
  // Even relaxed arrivals show that their blocks have started.
  for (const Block& block : cluster_.blocks) join(arrived_, block.started);
  completed_ = std::exchange(arrived_, {});
  std::fill(states_.begin(), states_.end(), State::MayPass);
  for (const Waiter& waiter : waiters_) letPass(*waiter.warp, waiter.lanes);
  waiters_.clear();
}

void ClusterBarrier::letPass(Warp& warp, Mask lanes) {
  cluster_.order.learn(warp.id, lanes, completed_);
  states_[warp.id] = State::Absent;
  warp.blocked = false;
}

void ClusterBarrier::faultIfWaiting() const {
  if (waiters_.empty()) return;
  const auto& [warp, in, lanes] = waiters_.front();
  const Warp& missing = *firstMissing();
  warp->fault(FaultKind::Deadlock, *in, firstLane(lanes),
              "deadlock: no thread can run, and warp " + std::to_string(missing.index) +
                  missing.block.inCluster() + " has not arrived at the cluster's barrier");
}

}  // namespace ptx
