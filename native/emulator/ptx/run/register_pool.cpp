#include "register_pool.h"

#include <algorithm>

#include "grid.h"
#include "warp.h"

namespace ptx {

uint32_t registersAtEntry(const Kernel& kernel) {
  constexpr uint64_t kRegistersPerSm = 65536, kMaxPerThread = 256, kUnit = 8;
  if (kernel.maxRegisters) return alignUp(kernel.maxRegisters, kUnit);
  std::optional<Dim3> threads = kernel.requiredThreads ? kernel.requiredThreads : kernel.maxThreads;
  if (!threads || !threads->count() || !kernel.minBlocksPerSm) return 0;
  uint64_t lanes = alignUp(threads->count(), 4 * kLanes) * kernel.minBlocksPerSm;
  return std::min(kMaxPerThread, kRegistersPerSm / lanes / kUnit * kUnit);
}

void RegisterPool::reset(const Kernel& kernel, size_t warps) {
  atEntry_ = registersAtEntry(kernel);
  held_.assign(warps, atEntry_);
  spare_.fill(0);
}

uint32_t& RegisterPool::heldBy(Warp& warp, const Instruction& in, uint32_t registers,
                               bool increases) {
  if (!atEntry_) {
    warp.fault(FaultKind::IllegalInstruction, in, 0,
               "setmaxnreg needs a register count at entry: give the kernel .maxnreg, or "
               "__launch_bounds__ with both of its arguments");
  }
  uint32_t& held = held_[warp.index];
  if (increases ? registers < held : registers > held) {
    warp.fault(FaultKind::IllegalInstruction, in, 0,
               "setmaxnreg cannot " + std::string(increases ? "increase " : "decrease ") +
                   std::to_string(held) + " registers to " + std::to_string(registers));
  }
  ++warp.grid.changes;
  return held;
}

void RegisterPool::increase(Warp& warp, const Instruction& in, uint32_t registers) {
  heldBy(warp, in, registers, true);
  warp.blocked = true;
  requests_.push_back({&warp, &in, registers});
  grantRequests();
}

void RegisterPool::decrease(Warp& warp, const Instruction& in, uint32_t registers) {
  uint32_t& held = heldBy(warp, in, registers, false);
  spare_[warp.index % spare_.size()] += held - registers;
  held = registers;
  grantRequests();
}

void RegisterPool::grantRequests() {
  for (auto request = requests_.begin(); request != requests_.end();) {
    uint32_t& held = held_[request->warp->index];
    uint32_t& spare = spare_[request->warp->index % spare_.size()];
    if (request->registers - held > spare) {
      ++request;
      continue;
    }
    spare -= request->registers - held;
    held = request->registers;
    request->warp->blocked = false;
    request = requests_.erase(request);
  }
}

void RegisterPool::faultIfWaiting() const {
  if (requests_.empty()) return;
  const auto& [warp, in, registers] = requests_.front();
  uint32_t most = held_[warp->index] + spare_[warp->index % spare_.size()];
  warp->fault(FaultKind::Deadlock, *in, 0,
              "deadlock: setmaxnreg asks for " + std::to_string(registers) +
                  " registers, but the other warpgroups leave " + std::to_string(most) +
                  " of the " + std::to_string(held_.size() / spare_.size()) + " x " +
                  std::to_string(atEntry_) + " that were given at entry");
}

}  // namespace ptx
