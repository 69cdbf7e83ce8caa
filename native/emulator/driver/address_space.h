// The unified address space: every allocation that a device can name, and who may reach it.
#pragma once

#include "scheduler.h"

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

  Ticket allocatedBy;     // for stream-ordered memory
  Ticket freedBy;         // from cuMemFreeAsync
  bool released = false;  // the call that frees it has been made
  bool gone = false;      // and has taken effect

  /// Running work shares it, so that a free cannot pull it from under that work.
  std::shared_ptr<std::byte> memory;

  bool onHost() const { return kind == Kind::Pinned || kind == Kind::Registered; }
  bool holds(uint64_t address) const { return address - base < size; }

  /// Makes the memory of a device allocation at its first use.
  const std::shared_ptr<std::byte>& contents();

  /// Such as "an allocation of 64 bytes (pinned memory at 0x7f00)".
  std::string describe() const;
};

using AllocationPtr = std::shared_ptr<Allocation>;

/// Copies reach the memory of every device, and kernels only what their context was granted.
enum class Engine { Copy, Kernel };

/// Whether the address lies where device memory is put. No host address does.
bool isDeviceAddress(uint64_t address);

struct AddressRange {
  uint64_t base = 0;
  uint64_t size = 0;
};

/// The range of cuMemAddressReserve that holds the address, or an empty one.
AddressRange reservedRangeAt(uint64_t address);

/// Gives out device addresses that have never been used.
uint64_t takeDeviceAddresses(uint64_t size, uint64_t alignment);

AllocationPtr addAllocationAt(Allocation::Kind kind, const ContextPtr& context, uint64_t base,
                              uint64_t size);

/// Adds one at new addresses. The caller accounts for the device's capacity.
AllocationPtr addDeviceAllocation(Allocation::Kind kind, const ContextPtr& context, uint64_t size,
                                  uint64_t alignment = 256);

AllocationPtr addHostAllocation(Allocation::Kind kind, const ContextPtr& context,
                                std::shared_ptr<std::byte> memory, uint64_t size);

/// Ends the allocation's life at once, unless that has happened.
void discard(const AllocationPtr& allocation);

/// The allocation that holds the address, or null. Device memory that was freed lately is found
/// too.
AllocationPtr allocationAt(uint64_t address);

/// The allocation that a call is asked to free, which must be live and of one of the kinds.
AllocationPtr allocationToFree(uint64_t address, Allocation::Kind kind, Allocation::Kind orKind);

bool overlapsAllocation(uint64_t address, uint64_t bytes);

/// Those that the program made and has not yet asked to free.
std::vector<AllocationPtr> liveAllocations();

/// Says where an address that no allocation holds lies.
std::string describeStray(uint64_t address);

/// Why a call could not queue an access to the range, or "".
std::string problemAtCall(const Context& context, Engine engine, uint64_t address, uint64_t bytes);

/// Why the running task may not touch the allocation, or "".
std::string problemAtRun(const Task& task, Engine engine, const Allocation& allocation);

/// Why the range, which starts in the allocation, does not fit in it, or "".
std::string boundsProblem(const Allocation& allocation, uint64_t address, uint64_t bytes);

}  // namespace emulator
