#include "grid.h"

#include <cfenv>
#include <utility>

#include "block_scheduler.h"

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
  BlockScheduler(grid).run();
  return std::move(grid.statistics);
}

void Grid::noteSpin() {
  spins_ = std::exchange(changesAtFirstSpin_, changes) == changes ? spins_ + 1 : 0;
}

bool Grid::hasSpunTooLong() const { return spins_ > kMaxSpins && changesAtFirstSpin_ == changes; }

const GlobalMemory::Range& Grid::findRange(uint64_t address) {
  auto known = ranges_.upper_bound(address);
  if (known != ranges_.end() && known->second.base <= address) return *(recent_ = &known->second);
  GlobalMemory::Range found = memory_.find(address);
  if (found.size == 0) return missing_ = std::move(found);
  return *(recent_ = &(ranges_[found.base + found.size] = found));
}

}  // namespace ptx
