// A thread block's warps and shared memory. One Block object is reused for many blocks of a launch.
#pragma once

#include "barriers.h"
#include "ptx/async/mbarriers.h"
#include "ptx/memory_model/race_detector.h"
#include "register_pool.h"
#include "warp.h"

namespace ptx {

class Block {
 public:
  explicit Block(Grid& grid);

  void start(uint64_t linearIndex);
  // Runs the block. Returns true if it has ended, and false if it seems to be spinning until
  // another block does something.
  bool run();

  void notePoll() { polled_ = true; }
  // Whether the block keeps returning to an earlier state while no memory changes.
  bool repeatsForever() const;
  [[noreturn]] void faultSpinning(const std::string& problem) const;

  Dim3 index;
  uint64_t linearIndex = 0;
  std::deque<Warp> warps;
  std::vector<uint8_t> shared;
  HappensBefore order;
  RaceDetector races;
  Barriers barriers;
  Mbarriers mbarriers;
  RegisterPool registers;

 private:
  void finish();
  void watchForRepeats();
  void watchForStall(bool allWait);

  Grid& grid_;
  bool polled_ = false;
  uint64_t changesSeen_ = 0, idleRounds_ = 0, savedState_ = 0, repeats_ = 0;
  uint64_t progressSeen_ = 0, stalledRounds_ = 0;
};

}  // namespace ptx
