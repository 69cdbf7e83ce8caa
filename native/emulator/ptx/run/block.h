// A thread block's warps and shared memory. One object serves many blocks of a launch in turn.
#pragma once

#include "barriers.h"
#include "mbarriers.h"
#include "race_detector.h"
#include "register_pool.h"
#include "warp.h"

namespace ptx {

class Block {
 public:
  explicit Block(Grid& grid);

  void start(uint64_t linearIndex);
  // True if the block has ended, and false if it seems to be waiting for another.
  bool run();

  void notePoll() { polled_ = true; }
  // Whether the block has come back to an earlier state, with no change to memory in between.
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
  uint64_t changesSeen_ = 0, idleRounds_ = 0, landmark_ = 0, repeats_ = 0;
  uint64_t progressSeen_ = 0, stalledRounds_ = 0;
};

}  // namespace ptx
