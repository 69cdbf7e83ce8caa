// A thread block's warps and shared memory. One object serves many blocks of a launch in turn.
#pragma once

#include "barriers.h"
#include "race_detector.h"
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

 private:
  void watchForRepeats();

  Grid& grid_;
  bool polled_ = false;
  uint64_t changesSeen_ = 0, idleRounds_ = 0, landmark_ = 0, repeats_ = 0;
};

}  // namespace ptx
