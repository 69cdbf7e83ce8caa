#include "block.h"

#include <algorithm>
#include <set>
#include <utility>

#include "grid.h"

namespace ptx {
namespace {

// A round gives every warp a turn. After this many rounds that polled memory, other blocks get one.
constexpr int kPollingRoundsInATurn = 16;
// Hashing costs more than a round of a spin, so only these rounds since the last change are
// searched for a cycle.
constexpr uint64_t kFirstHashedRound = 32, kLastHashedRound = 4096;
// The lap counters that share out turns are not hashed, so one repeat is not yet proof.
constexpr uint64_t kRepeatsForProof = 8;
// Together, a minute.
constexpr uint64_t kMostStalledRounds = 60000, kNanosecondsInAStalledRound = 1000000;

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
  for (int pollingRounds = 0; pollingRounds < kPollingRoundsInATurn;) {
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
    warp.products.finish(warps[warp.index / 4 * 4].products);
    warp.copies.completeAll(warp, kAllLanes);
    warp.stores.finish();
  }
  mbarriers.finish();
}

// While every warp that can run waits for an mbarrier, time passes quickly, so that a wait with a
// deadline reaches it.
void Block::watchForStall(bool allWait) {
  uint64_t progress = grid_.changes - grid_.clockReadings;
  if (std::exchange(progressSeen_, progress) != progress || !allWait) {
    stalledRounds_ = 0;
    return;
  }
  registers.faultIfWaiting();
  grid_.clock += kNanosecondsInAStalledRound;
  if (++stalledRounds_ < kMostStalledRounds && !repeatsForever()) return;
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

// Brent's search for a cycle: compare each state with the one at the last power of two.
void Block::watchForRepeats() {
  if (std::exchange(changesSeen_, grid_.changes) != grid_.changes) idleRounds_ = repeats_ = 0;
  if (++idleRounds_ < kFirstHashedRound || idleRounds_ > kLastHashedRound) return;
  uint64_t state = 0;
  for (const Warp& warp : warps) state = state * 31 + warp.fingerprint();
  if (idleRounds_ > kFirstHashedRound && state == landmark_) ++repeats_;
  if ((idleRounds_ & (idleRounds_ - 1)) == 0) landmark_ = state;
}

bool Block::repeatsForever() const {
  return repeats_ >= kRepeatsForProof && changesSeen_ == grid_.changes;
}

void Block::faultSpinning(const std::string& problem) const {
  auto suspicion = [](const Warp& warp) {
    return std::tuple(warp.live() != 0, warp.hasLapped(), !warp.blocked);
  };
  std::max_element(warps.begin(), warps.end(), [&](const Warp& a, const Warp& b) {
    return suspicion(a) < suspicion(b);
  })->faultAtLastLap(problem);
}

}  // namespace ptx
