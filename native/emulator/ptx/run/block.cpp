#include "block.h"

#include <algorithm>
#include <set>
#include <utility>

#include "grid.h"

namespace ptx {
namespace {

// In a round, each warp gets one turn. After this many rounds that polled memory, the block yields
// to other blocks.
constexpr int kPollingRoundsPerTurn = 16;
// Hashing a block's state costs more than a round of a spin loop. So cycles are looked for only
// from the 32nd to the 4,096th round since memory last changed.
constexpr uint64_t kFirstHashedRound = 32, kLastHashedRound = 4096;
// The hash leaves out the iteration counters that decide when a warp yields, so one repeated hash
// does not prove a cycle.
constexpr uint64_t kRepeatsForProof = 8;
// A stalled round advances the clock by 1 ms, so a wait counts as a deadlock after one emulated
// minute.
constexpr uint64_t kMaxStalledRounds = 60000, kNanosecondsPerStalledRound = 1000000;

int warpCount(const Grid& grid) {
  return static_cast<int>(alignUp(grid.launch.block.count(), kLanes) / kLanes);
}

}  // namespace

Block::Block(Grid& grid)
    : shared(grid.sharedBytes()),
      order(warpCount(grid)),
      races(order, grid.sharedBytes(), grid.program.target >= 90),
      barriers(*this),
      mbarriers(*this),
      grid_(grid) {
  for (int i = 0; i < warpCount(grid); ++i) warps.emplace_back(grid, *this, i);
}

void Block::start(uint64_t linear) {
  linearIndex = linear;
  index = unflatten(linear, grid_.launch.grid);
  std::fill(shared.begin(), shared.end(), kPoisonByte);
  races.reset();
  barriers.reset();
  registers.reset(grid_.kernel, warps.size());
  for (Warp& warp : warps) warp.start();
}

bool Block::run() {
  for (int pollingRounds = 0; pollingRounds < kPollingRoundsPerTurn;) {
    if (grid_.cancelled()) faultSpinning("the launch was cancelled");
    bool ran = false, yielded = false, allWait = true;
    for (Warp& warp : warps) {
      if (!warp.live() || warp.blocked) continue;
      warp.run();
      ran = true;
      yielded |= warp.yielded();
      allWait &= warp.awaited().has_value();
    }
    if (!ran) {
      finish();
      return true;
    }
    if (yielded) watchForRepeats();
    watchForStall(allWait);
    if (repeatsForever()) break;
    pollingRounds += std::exchange(polled_, false);
  }
  return false;
}

void Block::finish() {
  registers.faultIfWaiting();
  barriers.faultIfWaiting();
  for (Warp& warp : warps) {
    warp.wgmma.finish(warps[warp.index / 4 * 4].wgmma);
    warp.copies.completeAll(warp, kAllLanes);
    warp.stores.finish();
  }
  mbarriers.finish();
}

// Detects waits for mbarriers that cannot end. While every runnable warp is waiting for an
// mbarrier, the clock advances quickly, so that a wait with a timeout reaches it first.
void Block::watchForStall(bool allWait) {
  uint64_t progress = grid_.changes - grid_.clockReadings;
  if (std::exchange(progressSeen_, progress) != progress || !allWait) {
    stalledRounds_ = 0;
    return;
  }
  registers.faultIfWaiting();
  grid_.clock += kNanosecondsPerStalledRound;
  if (++stalledRounds_ < kMaxStalledRounds && !repeatsForever()) return;
  const Warp* first = nullptr;
  std::set<uint32_t> named;
  std::string problem = "deadlock: no wait for an mbarrier can end";
  for (const Warp& warp : warps) {
    if (!warp.awaited() || !named.insert(warp.awaited()->offset).second) continue;
    if (!first) first = &warp;
    problem += "; for line " + std::to_string(warp.awaited()->in->line) + ", " +
               mbarriers.describe(warp.awaited()->offset);
  }
  first->fault(FaultKind::Deadlock, *first->awaited()->in, first->awaited()->lane, problem);
}

// Brent's cycle detection: compares each round's state with the one saved at the last power-of-two
// round.
void Block::watchForRepeats() {
  if (std::exchange(changesSeen_, grid_.changes) != grid_.changes) idleRounds_ = repeats_ = 0;
  if (++idleRounds_ < kFirstHashedRound || idleRounds_ > kLastHashedRound) return;
  uint64_t state = 0;
  for (const Warp& warp : warps) state = state * 31 + warp.fingerprint();
  if (idleRounds_ > kFirstHashedRound && state == savedState_) ++repeats_;
  if ((idleRounds_ & (idleRounds_ - 1)) == 0) savedState_ = state;
}

bool Block::repeatsForever() const {
  return repeats_ >= kRepeatsForProof && changesSeen_ == grid_.changes;
}

void Block::faultSpinning(const std::string& problem) const {
  auto suspicion = [](const Warp& warp) {
    return std::tuple(warp.live() != 0, warp.hasLooped(), !warp.blocked);
  };
  std::max_element(warps.begin(), warps.end(), [&](const Warp& a, const Warp& b) {
    return suspicion(a) < suspicion(b);
  })->faultAtLastBackEdge(problem);
}

}  // namespace ptx
