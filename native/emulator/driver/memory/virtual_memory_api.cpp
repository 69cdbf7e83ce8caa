// Virtual memory management: cuMemAddressReserve, cuMemCreate, cuMemMap and their counterparts.
//
// Each mapping is a separate allocation, so one copy cannot span two mappings.
#include "pool.h"

using namespace emulator;
using Kind = Allocation::Kind;

namespace {

constexpr uint64_t kGranularity = 2 << 20;

/// A physical allocation from cuMemCreate.
struct Physical {
  int device;
  uint64_t size;
};

struct VirtualMemory {
  std::map<uint64_t, uint64_t> reservedSizes;  // by base address
  std::map<CUmemGenericAllocationHandle, Physical> physicals;
};

void requireGranules(const char* what, uint64_t value) {
  require(value > 0 && value % kGranularity == 0, what, " is ", value,
          ", not a positive multiple of ", kGranularity);
}

Physical physicalOf(CUmemGenericAllocationHandle handle) {
  const auto& physicals = global<VirtualMemory>().physicals;
  require(physicals.count(handle) == 1, hex(handle), " is not a live handle of cuMemCreate");
  return physicals.at(handle);
}

AllocationPtr wholeMapping(uint64_t address, uint64_t size) {
  AllocationPtr mapping = allocationToFree(address, Kind::Mapped, Kind::Mapped);
  require(size == mapping->size, "the size is ", size, ", not that of ", mapping->describe());
  return mapping;
}

}  // namespace

AddressRange emulator::reservedRangeAt(uint64_t address) {
  for (const auto& [base, size] : global<VirtualMemory>().reservedSizes) {
    if (address - base < size) return {base, size};
  }
  return {};
}

CUresult cuMemAddressReserve(CUdeviceptr* result, size_t size, size_t alignment, CUdeviceptr,
                             unsigned long long flags) {
  return api(__func__, [&] {
    CUdeviceptr& address = pointee(result);
    requireGranules("the size", size);
    require(flags == 0, "flags is ", flags, ", not 0");
    address = takeDeviceAddresses(size, std::max<uint64_t>(alignment, kGranularity));
    global<VirtualMemory>().reservedSizes[address] = size;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return api(__func__, [&] {
    AddressRange range = reservedRangeAt(address);
    require(size > 0 && range.base == address && range.size == size, "the ", size, " bytes at ",
            hex(address), " are not one reserved range");
    for (const AllocationPtr& other : liveAllocations())
      require(other->base - address >= size, other->describe(), " is still mapped");
    global<VirtualMemory>().reservedSizes.erase(address);
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* result, size_t size,
                     const CUmemAllocationProp* given, unsigned long long flags) {
  return api(__func__, [&] {
    CUmemGenericAllocationHandle& handle = pointee(result);
    const CUmemAllocationProp& properties = pointee(given, "prop");
    requireGranules("the size", size);
    require(flags == 0, "flags is ", flags, ", not 0");
    require(properties.type == CU_MEM_ALLOCATION_TYPE_PINNED, "type is ", properties.type,
            ", not CU_MEM_ALLOCATION_TYPE_PINNED");
    Physical physical{deviceAt(properties.location), size};
    global<VirtualMemory>().physicals[handle = newHandle()] = physical;
  });
}

// Existing mappings of the handle stay valid until they are unmapped.
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return api(__func__, [&] {
    physicalOf(handle);
    global<VirtualMemory>().physicals.erase(handle);
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return api(__func__, [&] {
    Physical physical = physicalOf(handle);
    AddressRange range = reservedRangeAt(address);
    requireGranules("the address", address);
    require(offset == 0 && flags == 0 && size == physical.size,
            "only the whole of a handle's memory can be mapped, with no flags");
    require(range.size > 0 && size <= range.base + range.size - address, "the ", size, " bytes at ",
            hex(address), " are not in one reserved range");
    require(!overlapsAllocation(address, size), "some of the range is or was mapped");
    ContextPtr context = currentContext();
    takeDeviceMemory(physical.device, size);
    AllocationPtr mapping = addAllocationAt(Kind::Mapped, context, address, size);
    mapping->device = physical.device;
    mapping->writable = false;
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* grant,
                        size_t count) {
  return api(__func__, [&] {
    AllocationPtr mapping = wholeMapping(address, size);
    require(count == 1 && deviceAt(pointee(grant, "desc").location) == mapping->device,
            "only the access of a mapping's own device is emulated");
    mapping->writable = grant->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return api(__func__, [&] {
    AllocationPtr mapping = wholeMapping(address, size);
    release(*mapping);
    discard(mapping);
  });
}
