#include "block.h"

#include <algorithm>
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

int warpCount(const Grid& grid) {
  return static_cast<int>(alignUp(grid.launch.block.count(), kLanes) / kLanes);
}

}  // namespace

Block::Block(Grid& grid)
    : shared(grid.sharedBytes()),
      order(warpCount(grid)),
      races(order, grid.sharedBytes()),
      barriers(*this),
      grid_(grid) {
  for (int i = 0; i < warpCount(grid); ++i) warps.emplace_back(grid, *this, i);
}

void Block::start(uint64_t linear) {
  linearIndex = linear;
  index = unflatten(linear, grid_.launch.grid);
  std::fill(shared.begin(), shared.end(), kPoisonByte);
  races.reset();
  barriers.reset();
  for (Warp& warp : warps) warp.start();
}

bool Block::run() {
  for (int pollingRounds = 0; pollingRounds < kPollingRoundsInATurn;) {
    if (grid_.cancelled()) faultSpinning("the launch was cancelled");
    bool ran = false, yielded = false;
    for (Warp& warp : warps) {
      if (!warp.live() || warp.blocked) continue;
      warp.run();
      ran = true;
      yielded |= warp.yielded();
    }
    if (!ran) {
      barriers.faultIfWaiting();
      for (Warp& warp : warps) warp.copies.completeAll(warp, kAllLanes);
      return true;
    }
    if (yielded) watchForRepeats();
    if (repeatsForever()) break;
    pollingRounds += std::exchange(polled_, false);
  }
  return false;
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
