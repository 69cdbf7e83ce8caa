// The unified address space: every allocation that a device can address, and which contexts may
// access it.
#pragma once

#include "driver/streams/scheduler.h"

namespace emulator {

struct Pool;

struct Allocation {
  enum class Kind { Device, StreamOrdered, Variable, Pinned, Registered, Mapped };

  Kind kind = Kind::Device;
  uint64_t base = 0;
  uint64_t size = 0;
  uint64_t number = 0;
  int device = 0;
  ContextPtr context;
  std::shared_ptr<Pool> pool;
  bool writable = true;

  TaskPtr allocatedBy;         // the task of cuMemAllocAsync, if any
  TaskPtr freedBy;             // the task of cuMemFreeAsync, if any
  bool freeRequested = false;  // the program has called a function that frees it
  bool freed = false;          // the free has taken effect

  /// The host memory with the contents. Running work shares ownership, so that a free cannot unmap
  /// memory that is being accessed.
  std::shared_ptr<std::byte> memory;

  bool onHost() const { return kind == Kind::Pinned || kind == Kind::Registered; }
  bool holds(uint64_t address) const { return address - base < size; }

  /// Returns `memory`. For a device allocation, the first call allocates it.
  const std::shared_ptr<std::byte>& contents();

  /// Such as "an allocation of 64 bytes (pinned memory at 0x7f00)".
  std::string describe() const;
};

using AllocationPtr = std::shared_ptr<Allocation>;

/// What accesses memory. A copy can access every device's memory, and a kernel only the memory that
/// its context owns or was granted.
enum class Engine { Copy, Kernel };

/// Whether the address is in the range set aside for device memory, which holds no host address.
bool isDeviceAddress(uint64_t address);

struct AddressRange {
  uint64_t base = 0;
  uint64_t size = 0;
};

/// The range from cuMemAddressReserve that contains the address, or an empty range.
AddressRange reservedRangeAt(uint64_t address);

/// Returns the start of a range of device addresses that has never been used.
uint64_t takeDeviceAddresses(uint64_t size, uint64_t alignment);

AllocationPtr addAllocationAt(Allocation::Kind kind, const ContextPtr& context, uint64_t base,
                              uint64_t size);

/// Adds an allocation at unused device addresses. The caller must charge its size to the device or
/// pool.
AllocationPtr addDeviceAllocation(Allocation::Kind kind, const ContextPtr& context, uint64_t size,
                                  uint64_t alignment = 256);

AllocationPtr addHostAllocation(Allocation::Kind kind, const ContextPtr& context,
                                std::shared_ptr<std::byte> memory, uint64_t size);

/// Frees the allocation immediately, unless it is already freed.
void discard(const AllocationPtr& allocation);

/// The allocation that contains the address, or null. Recently freed device allocations are found
/// too, so that a use after free can be reported.
AllocationPtr allocationAt(uint64_t address);

/// Returns the allocation that starts at the address. Fails the call unless it is live and is of
/// `kind` or `orKind`.
AllocationPtr allocationToFree(uint64_t address, Allocation::Kind kind, Allocation::Kind orKind);

bool overlapsAllocation(uint64_t address, uint64_t bytes);

/// The allocations that the program has made and not yet asked to free, without modules' variables.
std::vector<AllocationPtr> liveAllocations();

/// The out-of-bounds message for an address in no allocation. It names a nearby allocation, if
/// there is one.
std::string describeUnallocated(uint64_t address);

/// The check at the API call: why an access to the range may not be queued, or "".
std::string problemAtCall(const Context& context, Engine engine, uint64_t address, uint64_t bytes);

/// The check when the work runs: why the task may not access the allocation, or "".
std::string problemAtRun(const Task& task, Engine engine, const Allocation& allocation);

/// Why a range that starts in the allocation does not fit in it, or "".
std::string boundsProblem(const Allocation& allocation, uint64_t address, uint64_t bytes);

}  // namespace emulator
