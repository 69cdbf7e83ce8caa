// A cluster's one barrier, for barrier.cluster. It counts whole warps.
#pragma once

#include "ptx/memory_model/happens_before.h"
#include "ptx/program.h"

namespace ptx {

class Cluster;

class ClusterBarrier {
 public:
  explicit ClusterBarrier(Cluster& cluster) : cluster_(cluster) {}

  void reset(size_t warps);
  void arrive(Warp& warp, const Instruction& in, Mask lanes);
  void wait(Warp& warp, const Instruction& in, Mask lanes);
  // A warp that has exited counts as having arrived, but releases nothing.
  void warpExited() { completeIfAllArrived(); }
  // Reports a deadlock if any warp is waiting. Call it when no warp can run.
  void faultIfWaiting() const;

 private:
  // `MayPass` means that the barrier has completed, and the warp has not yet waited for it.
  enum class State : uint8_t { Absent, Arrived, MayPass };
  struct Waiter {
    Warp* warp;
    const Instruction* in;
    Mask lanes;
  };

  // The first warp that has neither arrived nor exited, or null.
  const Warp* firstMissing() const;
  void completeIfAllArrived();
  void letPass(Warp& warp, Mask lanes);

  Cluster& cluster_;
  std::vector<State> states_;  // by Warp::id
  bool inUse_ = false;
  std::vector<Waiter> waiters_;
  VectorClock arrived_, completed_;
};

}  // namespace ptx
