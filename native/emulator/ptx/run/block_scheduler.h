// The order in which a launch's clusters start and take turns. In a kernel without clusters, each
// block is a cluster of its own.
#pragma once

#include <random>

#include "cluster.h"

namespace ptx {

class BlockScheduler {
 public:
  explicit BlockScheduler(Grid& grid);

  // Runs the whole grid.
  void run();

 private:
  bool allStarted() const { return lowest_ == end_; }
  void start(uint64_t index);
  void startFirst();
  // Runs a resident cluster, and removes it if it has ended.
  Turn runAt(size_t position);

  // Each of these returns false if the resident clusters may all be spinning.
  bool runEach();
  bool interleave();
  bool handOutTickets();

  void runNewestFirst();
  void relieveSpinning();
  uint64_t residentLimit() const;

  Grid& grid_;
  uint64_t lowest_ = 0, end_;  // the clusters that have not started
  std::minstd_rand random_;
  // Oldest first. A cluster becomes the newest when it starts or takes a ticket.
  std::vector<std::unique_ptr<Cluster>> resident_;
  std::vector<std::unique_ptr<Cluster>> spare_;
};

}  // namespace ptx
