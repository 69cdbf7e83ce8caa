// One launch, and what its blocks share.
#pragma once

#include "ptx/program.h"

namespace ptx {

inline Dim3 unflatten(uint64_t index, Dim3 extents) {
  return {uint32_t(index % extents.x), uint32_t(index / extents.x % extents.y),
          uint32_t(index / extents.x / extents.y)};
}

class Grid {
 public:
  Grid(const Program& program, const Kernel& kernel, const Launch& launch, GlobalMemory& memory)
      : program(program),
        kernel(kernel),
        launch(launch),
        clusterShape(kernel.cluster.value_or(Dim3{})),
        clusters{launch.grid.x / clusterShape.x, launch.grid.y / clusterShape.y,
                 launch.grid.z / clusterShape.z},
        memory_(memory) {}

  // The range that contains a global address, or one of size 0 if there is none. The reference is
  // valid until the next call.
  const GlobalMemory::Range& rangeAt(uint64_t address) {
    return address - recent_->base < recent_->size ? *recent_ : findRange(address);
  }

  uint32_t sharedBytes() const { return kernel.staticSharedBytes + launch.dynamicSharedBytes; }
  int warpsPerBlock() const { return alignUp(launch.block.count(), kLanes) / kLanes; }
  bool interleaves() const { return launch.interleavedBlocks > 1; }
  bool cancelled() const {
    return launch.cancelled && launch.cancelled->load(std::memory_order_relaxed);
  }

  // Counts a loop iteration that polled memory while nothing changed.
  void noteSpin();
  bool hasSpunTooLong() const;

  const Program& program;
  const Kernel& kernel;
  const Launch& launch;
  const Dim3 clusterShape;  // in blocks
  const Dim3 clusters;      // the grid, in clusters
  Statistics statistics;
  // Counts the events that could end a spin loop, such as a write that changes memory, a thread's
  // exit, a new block or a read of the clock.
  uint64_t changes = 0;
  uint64_t clock = 0, clockReadings = 0;

 private:
  const GlobalMemory::Range& findRange(uint64_t address);

  GlobalMemory& memory_;
  std::map<uint64_t, GlobalMemory::Range> ranges_;  // by end address
  GlobalMemory::Range missing_;
  const GlobalMemory::Range* recent_ = &missing_;
  uint64_t spins_ = 0, changesAtFirstSpin_ = 0;
};

}  // namespace ptx
