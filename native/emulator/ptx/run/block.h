// A thread block's warps and shared memory. One Block object is reused for many blocks of a launch.
#pragma once

#include "barriers.h"
#include "ptx/async/mbarriers.h"
#include "ptx/memory_model/race_detector.h"
#include "register_pool.h"
#include "warp.h"

namespace ptx {

class Cluster;

class Block {
 public:
  Block(Grid& grid, Cluster& cluster, uint32_t rank);

  // Starts the block as a member of the cluster at Cluster::index.
  void start();
  // Checks what must hold when a block ends, and completes its copies.
  void finish();

  bool holds(const uint8_t* host) const {
    return reinterpret_cast<uintptr_t>(host) - reinterpret_cast<uintptr_t>(shared.data()) <
           shared.size();
  }
  // Whether a thread of another block is ordered after this block's start.
  bool hasStartedFor(const Warp& warp, int lane) const {
    return order.isOrderedAfter(warp.id, laneBit(lane), startAgent_, started[startAgent_]);
  }
  // Records an access that must be ordered before this block's end.
  void noteVisit(const Visit& visit);
  // For reports: " of the cluster's block 1", or nothing if the cluster has no other block.
  std::string inCluster() const;

  Cluster& cluster;
  const uint32_t rank;
  const bool hasPeers;  // whether the cluster has other blocks
  Dim3 index;
  std::deque<Warp> warps;
  std::vector<uint8_t> shared;
  HappensBefore& order;  // the cluster's
  VectorClock started;   // holds only this block's start
  RaceDetector races;
  Barriers barriers;
  Mbarriers mbarriers;
  RegisterPool registers;

 private:
  bool endsAfter(const Visit& visit) const;

  Grid& grid_;
  const Agent startAgent_;
  std::map<int, Visit> visits_;  // the latest by each thread
};

}  // namespace ptx
