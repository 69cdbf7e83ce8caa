// Memory pools, and the accounting of each device's free memory.
#pragma once

#include "address_space.h"

namespace emulator {

struct Pool {
  static constexpr const char* kNoun = "memory pool";

  CUmemoryPool handle = nullptr;  // null for a device's default pool
  int device = 0;
  std::set<int> peers;
  uint64_t limit = UINT64_MAX;
  uint64_t releaseThreshold = 0;
  uint64_t used = 0;
  /// The bytes taken from the device: those in use, and those cached for reuse.
  uint64_t reserved = 0;

  /// Charges an allocation to the pool. May fail the call with CUDA_ERROR_OUT_OF_MEMORY.
  void take(uint64_t bytes);
  void trimTo(uint64_t bytes);
};

/// Fails the call unless the location is a device.
int deviceAt(const CUmemLocation& location);

std::shared_ptr<Pool> defaultPool(int device);

void trimPoolsToThresholds(int device);

uint64_t freeDeviceMemory(int device);

/// Charges bytes to the device, trimming its pools first if necessary. Fails the call with
/// CUDA_ERROR_OUT_OF_MEMORY if they still do not fit.
void takeDeviceMemory(int device, uint64_t bytes);

/// Sets the allocation's `freeRequested`, and gives its bytes back to its pool or device.
void release(Allocation& allocation);

}  // namespace emulator
