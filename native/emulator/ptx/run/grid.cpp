#include "grid.h"

#include <algorithm>
#include <cfenv>
#include <random>
#include <utility>

#include "cluster.h"

namespace ptx {
namespace {

// A spin loop with an iteration counter never repeats a state. It counts as a deadlock after this
// many iterations during which nothing changed.
constexpr uint64_t kMaxSpins = 1 << 20;

// Sets the default floating-point environment for its lifetime, because the host thread may have
// another rounding mode, or flush subnormal numbers.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

// Picks clusters from both ends of the grid in a fixed pseudo-random order, starting with the last
// one. This exposes kernels that rely on the order of blocks.
class ClusterOrder {
 public:
  explicit ClusterOrder(uint64_t count) : count_(count), end_(count) {}
  bool empty() const { return begin_ == end_; }
  uint64_t takeLowest() { return begin_++; }
  uint64_t takeAny() { return end_ == count_ || random_() % 3 != 0 ? --end_ : takeLowest(); }

 private:
  uint64_t count_, begin_ = 0, end_;
  std::minstd_rand random_;
};

}  // namespace

Statistics run(const Module& module, const Kernel& kernel, const Launch& launch,
               GlobalMemory& memory) {
  if (launch.parameters.size() < kernel.parameterBytes ||
      launch.variableAddresses.size() < module.variables().size()) {
    throw std::invalid_argument("the launch of " + kernel.name +
                                " lacks parameter bytes or variable addresses");
  }
  DefaultFloatEnvironment environment;
  Grid grid(module.program(), kernel, launch, memory);
  grid.run();
  return std::move(grid.statistics);
}

// Clusters run one at a time. While the started clusters are spinning, the lowest cluster that has
// not started joins them, up to the number that a GPU could hold.
void Grid::run() {
  ClusterOrder order(clusters.count());
  std::vector<std::unique_ptr<Cluster>> resident, spare;
  auto start = [&](uint64_t index) {
    if (spare.empty()) spare.push_back(std::make_unique<Cluster>(*this));
    resident.push_back(std::move(spare.back()));
    spare.pop_back();
    resident.back()->start(index);
    ++changes;
  };

  while (!resident.empty() || !order.empty()) {
    if (resident.empty()) start(order.takeAny());
    for (std::unique_ptr<Cluster>& cluster : resident) {
      if (cluster->run()) spare.push_back(std::move(cluster));
    }
    resident.erase(std::remove(resident.begin(), resident.end(), nullptr), resident.end());
    if (resident.empty()) continue;
    if (!order.empty() && resident.size() <= residentLimit()) {
      start(order.takeLowest());
    } else if (std::all_of(resident.begin(), resident.end(),
                           [](auto& cluster) { return cluster->repeatsForever(); })) {
      resident.front()->faultSpinning(
          "deadlock: this loop cannot end, since no thread that can run changes anything");
    } else if (spins_ > kMaxSpins && changesAtFirstSpin_ == changes) {
      resident.front()->faultSpinning(
          "deadlock: this loop has polled a million times, and no thread changed anything");
    }
  }
}

// An upper bound on the clusters that the device could hold at once.
uint64_t Grid::residentLimit() const {
  uint64_t byThreads = 2048 / alignUp(launch.block.count(), kLanes);
  uint64_t byShared = (228 << 10) / (sharedBytes() + 1024);
  return launch.multiprocessors * std::clamp<uint64_t>(std::min(byThreads, byShared), 1, 32) /
         clusterShape.count();
}

void Grid::noteSpin() {
  spins_ = std::exchange(changesAtFirstSpin_, changes) == changes ? spins_ + 1 : 0;
}

const GlobalMemory::Range& Grid::findRange(uint64_t address) {
  auto known = ranges_.upper_bound(address);
  if (known != ranges_.end() && known->second.base <= address) return *(recent_ = &known->second);
  GlobalMemory::Range found = memory_.find(address);
  if (found.size == 0) return missing_ = std::move(found);
  return *(recent_ = &(ranges_[found.base + found.size] = found));
}

}  // namespace ptx
