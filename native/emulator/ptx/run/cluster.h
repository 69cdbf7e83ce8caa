// The blocks that run together, and the detection of their deadlocks. In a kernel without clusters,
// each block is a cluster of its own. One Cluster object is reused for many clusters of a launch.
#pragma once

#include "block.h"
#include "cluster_barrier.h"

namespace ptx {

class Cluster {
 public:
  explicit Cluster(Grid& grid);

  void start(uint64_t linearIndex);
  // Runs the cluster. Returns true if it has ended, and false if it seems to be spinning until
  // another cluster does something.
  bool run();

  Warp& warp(int id) const { return *warps_[id]; }
  // The block whose shared memory holds this host address. There must be one.
  Block& blockHolding(const uint8_t* host);

  void notePoll() { polled_ = true; }
  // Whether the cluster keeps returning to an earlier state while no memory changes.
  bool repeatsForever() const;
  [[noreturn]] void faultSpinning(const std::string& problem) const;

  Dim3 index;
  uint64_t linearIndex = 0;
  HappensBefore order;
  std::deque<Block> blocks;  // by rank
  ClusterBarrier barrier;

 private:
  void finish();
  void watchForRepeats();
  void watchForStall(bool allWait);

  Grid& grid_;
  std::vector<Warp*> warps_;  // by id
  bool polled_ = false;
  uint64_t changesSeen_ = 0, idleRounds_ = 0, savedState_ = 0, repeats_ = 0;
  uint64_t progressSeen_ = 0, stalledRounds_ = 0;
};

}  // namespace ptx
