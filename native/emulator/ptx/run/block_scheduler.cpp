#include "block_scheduler.h"

#include <algorithm>

#include "grid.h"

namespace ptx {
namespace {

// After this many returns to the newest cluster, every older one gets a turn. Otherwise a spin loop
// that counts its iterations in global memory would starve the cluster that it waits for.
constexpr int kMaxReturnsToNewest = 1024;

}  // namespace

BlockScheduler::BlockScheduler(Grid& grid) : grid_(grid), end_(grid.clusters.count()) {}

void BlockScheduler::run() {
  while (!resident_.empty() || !allStarted()) {
    if (resident_.empty()) startFirst();
    if (!(grid_.interleaves() ? interleave() : runEach())) relieveSpinning();
  }
}

void BlockScheduler::start(uint64_t index) {
  if (spare_.empty()) spare_.push_back(std::make_unique<Cluster>(grid_));
  resident_.push_back(std::move(spare_.back()));
  spare_.pop_back();
  resident_.back()->start(index);
  ++grid_.changes;
}

// Both orders expose kernels that rely on the order of blocks. A single cluster comes from either
// end of the grid in a fixed pseudo-random order, starting with the last. Interleaved clusters
// start in ascending order, so that the highest is the newest and runs first.
void BlockScheduler::startFirst() {
  if (!grid_.interleaves())
    return start(end_ == grid_.clusters.count() || random_() % 3 != 0 ? --end_ : lowest_++);
  const uint64_t wanted = std::min<uint64_t>(grid_.launch.interleavedBlocks, residentLimit());
  do {
    start(lowest_++);
  } while (resident_.size() < wanted && !allStarted());
}

Turn BlockScheduler::runAt(size_t position) {
  const Turn turn = resident_[position]->run();
  if (turn == Turn::Ended) {
    spare_.push_back(std::move(resident_[position]));
    resident_.erase(resident_.begin() + position);
  }
  return turn;
}

bool BlockScheduler::runEach() {
  for (size_t position = 0; position < resident_.size();)
    position += runAt(position) != Turn::Ended;
  return resident_.empty();
}

bool BlockScheduler::interleave() {
  runNewestFirst();
  return resident_.empty() || handOutTickets();
}

// Lets each cluster get as far ahead of the older ones as its waits allow. Returns when all that
// are left spin or want a ticket.
void BlockScheduler::runNewestFirst() {
  int returns = 0;
  for (size_t unvisited = resident_.size(); unvisited > 0;) {
    const uint64_t changes = grid_.changes;
    const bool mayEndSpins = runAt(--unvisited) != Turn::Waits && grid_.changes != changes;
    if (mayEndSpins && ++returns <= kMaxReturnsToNewest) unvisited = resident_.size();
  }
}

// The oldest cluster takes its ticket first, so the latest ticket goes to the newest cluster.
bool BlockScheduler::handOutTickets() {
  const uint64_t changes = grid_.changes;
  const auto takers = std::stable_partition(resident_.begin(), resident_.end(),
                                            [](auto& cluster) { return !cluster->wantsTicket(); });
  for (auto taker = takers; taker != resident_.end(); ++taker) (*taker)->takeTickets();
  return grid_.changes != changes;
}

// The lowest cluster that has not started joins the spinning ones, up to the number that a GPU
// could hold.
void BlockScheduler::relieveSpinning() {
  if (!allStarted() && resident_.size() <= residentLimit()) {
    start(lowest_++);
  } else if (std::all_of(resident_.begin(), resident_.end(),
                         [](auto& cluster) { return cluster->repeatsForever(); })) {
    resident_.front()->faultSpinning(
        "deadlock: this loop cannot end, since no thread that can run changes anything");
  } else if (grid_.hasSpunTooLong()) {
    resident_.front()->faultSpinning(
        "deadlock: this loop has polled a million times, and no thread changed anything");
  }
}

// An upper bound on the clusters that the device could hold at once.
uint64_t BlockScheduler::residentLimit() const {
  uint64_t byThreads = 2048 / alignUp(grid_.launch.block.count(), kLanes);
  uint64_t byShared = (228 << 10) / (grid_.sharedBytes() + 1024);
  return grid_.launch.multiprocessors * std::clamp<uint64_t>(std::min(byThreads, byShared), 1, 32) /
         grid_.clusterShape.count();
}

}  // namespace ptx
