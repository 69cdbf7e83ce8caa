// The blocks that run together, and the detection of their deadlocks. In a kernel without clusters,
// each block is a cluster of its own. One Cluster object is reused for many clusters of a launch.
#pragma once

#include "block.h"
#include "cluster_barrier.h"

namespace ptx {

// Why a cluster has stopped running.
enum class Turn {
  Ended,
  Waits,  // it seems to be spinning until another cluster does something, or it needs a ticket
  Signalled,
};

class Cluster {
 public:
  explicit Cluster(Grid& grid);

  void start(uint64_t linearIndex);
  // Runs every warp that does not want a ticket.
  Turn run();
  bool wantsTicket() const;
  void takeTickets();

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
  // In a round, each warp gets one turn. A signal interrupts the round.
  struct Round {
    size_t next = 0;  // a Warp::id
    bool ran = false, yielded = false, allWait = true, wantsTicket = false;
  };

  // Returns false if a signal has interrupted the round.
  bool finishRound();
  void finish();
  void watchForRepeats();
  void watchForStall(bool stalled);

  Grid& grid_;
  std::vector<Warp*> warps_;  // by id
  Round round_;
  bool polled_ = false;
  uint64_t changesSeen_ = 0, idleRounds_ = 0, savedState_ = 0, repeats_ = 0;
  uint64_t progressSeen_ = 0, stalledRounds_ = 0;
};

}  // namespace ptx
