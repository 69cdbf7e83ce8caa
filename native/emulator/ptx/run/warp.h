// Up to 32 threads, and the scheduling of their diverged paths.
#pragma once

#include "frame.h"
#include "lane_group.h"
#include "ptx/async/async_copies.h"
#include "ptx/async/bulk_copies.h"
#include "ptx/async/wgmma_tracker.h"

namespace ptx {

class Block;
class Grid;

class Warp {
 public:
  struct FailedWait {
    const Instruction* in;
    int lane;
    uint32_t offset;
  };

  Warp(Grid& grid, Block& block, int index, int id);

  // Puts the warp at the start of the kernel, with poisoned registers and local memory.
  void start();
  // Runs one turn: until the warp exits, blocks at a barrier, or yields in a loop. If it pauses for
  // other blocks instead, the next call continues the turn.
  void run();

  Mask live() const { return live_; }
  bool yielded() const { return yielded_; }
  bool wantsTicket() const { return pause_ == Flow::BeforeTicket; }
  bool hasSignalled() const { return pause_ == Flow::AfterSignal; }
  int thread(int lane) const { return index * kLanes + lane; }
  Row& row(const Instruction& in, int operand) const { return rows_[in.operands[operand]]; }
  Frame& frame() const { return *frame_; }
  // A lane's local memory, up to the end of the running function's frame.
  uint8_t* localMemory(int lane) { return local_[lane].data(); }
  uint32_t localBytes() const { return frame_->localEnd(); }

  // Records an atomic or volatile read, which a thread may be using to wait. Reading the same
  // address again marks the loop iteration as polling.
  void notePoll(const Instruction& in, uint64_t address);
  // Records a nanosleep. When blocks interleave, the warp then yields at the loop's back edge.
  void noteSleep();
  // Records that a wait for the mbarrier at this offset has failed, so that the warp yields at the
  // loop's back edge.
  void noteFailedWait(const Instruction& in, int lane, uint32_t offset) {
    failedWait_ = FailedWait{&in, lane, offset};
  }
  // The failed mbarrier wait that ended the last turn, if any.
  const std::optional<FailedWait>& awaited() const { return awaited_; }
  // A hash of the warp's paths and registers, for detecting a state that repeats.
  uint64_t fingerprint() const;

  [[noreturn]] void fault(FaultKind kind, const Instruction& in, int lane,
                          const std::string& problem) const;
  [[noreturn]] void faultAtLastBackEdge(const std::string& problem) const;
  bool hasLooped() const { return lastBackEdge_ != nullptr; }

  Grid& grid;
  Block& block;
  const int index;       // in the block
  const int id;          // in the cluster
  bool blocked = false;  // at a barrier, or in setmaxnreg.inc
  AsyncCopies copies;
  BulkStores stores;
  WgmmaTracker wgmma{*this};

 private:
  // Lanes that are at the same instruction.
  struct Path {
    const Instruction* at;
    Frame* frame;
    Mask lanes;
    uint32_t rank;
    Mask awaited = 0;      // the member mask that it waits for, or 0
    bool demoted = false;  // it has yielded, so the other paths run first
  };

  Path takeNextPath();
  void advance(Path path);
  void resume(Path path);
  void moveTo(Path path, Mask lanes, const Instruction* to, bool demoted = false);
  bool mustYieldAtBackEdge(const Instruction& branch, Mask lanes);
  void branchByTable(const Path& path, Mask active);
  void exit(Mask lanes);

  // In convergence.cpp.
  bool executeIfAllPresent(const Instruction& in, Mask active);
  void wait(const Path& path, Mask active);
  void executeReadyGroups();
  bool executeGroupIfReady(const Path& host);
  [[noreturn]] void faultMissingLanes(const Path& path) const;

  // In calls.cpp.
  void call(const Path& path, Mask active);
  void enter(const Path& path, Mask lanes, const Function& callee);
  void leave(const Path& path, Mask active);
  void poison(Frame& frame, Mask lanes);

  Frame root_;
  Frame* frame_ = &root_;
  Row* rows_ = nullptr;
  std::array<std::vector<uint8_t>, kLanes> local_;
  std::vector<Path> paths_;  // all but the one that is running
  Mask live_ = 0;

  bool yielded_ = false;
  std::optional<Flow> pause_;
  bool polled_ = false, slept_ = false;
  std::optional<FailedWait> failedWait_, awaited_;
  uint32_t iterations_ = 0, divergedIterations_ = 0;
  uint64_t changesAtLastBackEdge_ = 0;
  std::array<uint64_t, 16> polledAddresses_{};
  const Instruction* lastBackEdge_ = nullptr;
  int lastBackEdgeLane_ = 0;
};

std::string hex(uint64_t value);
uint64_t hashBytes(uint64_t seed, const void* bytes, size_t size);

}  // namespace ptx
