#include "pool.h"

#include <array>

namespace emulator {
namespace {

struct Account {
  uint64_t taken = 0;
  std::shared_ptr<Pool> defaultPool;
};

Account& account(int device) { return global<std::array<Account, kMaxDevices>>()[device]; }

std::vector<std::shared_ptr<Pool>> poolsOf(int device) {
  auto pools = live<Pool>().select([&](const Pool& pool) { return pool.device == device; });
  pools.push_back(defaultPool(device));
  return pools;
}

}  // namespace

void Pool::take(uint64_t bytes) {
  if (bytes > limit - used) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  if (bytes > reserved - used) {
    trimTo(0);
    takeDeviceMemory(device, bytes);
    reserved += bytes;
  }
  used += bytes;
}

void Pool::trimTo(uint64_t bytes) {
  uint64_t kept = std::clamp(bytes, used, reserved);
  account(device).taken -= reserved - kept;
  reserved = kept;
}

int deviceAt(const CUmemLocation& location) {
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, "location.type is ", location.type,
          ", not CU_MEM_LOCATION_TYPE_DEVICE");
  require(location.id >= 0 && location.id < machine().devices, "location.id is ", location.id,
          ", which is not a device");
  return location.id;
}

std::shared_ptr<Pool> defaultPool(int device) {
  std::shared_ptr<Pool>& pool = account(device).defaultPool;
  if (!pool) {
    pool = std::make_shared<Pool>();
    pool->device = device;
  }
  return pool;
}

void trimPoolsToThresholds(int device) {
  for (const auto& pool : poolsOf(device)) pool->trimTo(pool->releaseThreshold);
}

uint64_t freeDeviceMemory(int device) { return machine().chip.memoryBytes - account(device).taken; }

void takeDeviceMemory(int device, uint64_t bytes) {
  if (bytes > freeDeviceMemory(device)) {
    for (const auto& pool : poolsOf(device)) pool->trimTo(0);
  }
  if (bytes > freeDeviceMemory(device)) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  account(device).taken += bytes;
}

void release(Allocation& allocation) {
  allocation.freeRequested = true;
  if (allocation.kind == Allocation::Kind::Device || allocation.kind == Allocation::Kind::Mapped)
    account(allocation.device).taken -= allocation.size;
  if (const auto& pool = allocation.pool) {
    pool->used -= allocation.size;
    bool poolDestroyed = pool->handle && !live<Pool>().find(pool->handle);
    if (poolDestroyed) pool->trimTo(0);
  }
}

}  // namespace emulator
