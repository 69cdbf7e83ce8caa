// Device and pinned allocation, and pointer queries.
//
// A free may synchronize on hardware, but need not. So here it waits for the work that could
// deadlock it, and not for the work that still uses the memory.
#include "host_memory.h"
#include "pool.h"

using namespace emulator;
using Kind = Allocation::Kind;

namespace {

// Pinned memory cannot be paged out, so a host has far less of it than of address space.
constexpr uint64_t kMostPinnedBytes = 256ull << 30;

ContextPtr beginAllocation(size_t bytes) {
  ContextPtr context = currentContextAfterPeerWork();
  addToCounter("allocations");
  require(bytes > 0, "the size is 0");
  return context;
}

// The caller may unmap the memory next, which would crash work that is in the middle of using it.
void outwait(const std::weak_ptr<std::byte>& memory) {
  auto deadline = std::chrono::steady_clock::now() + machine().deadlockTimeout;
  Unlocked unlocked;
  while (!memory.expired()) {
    if (std::chrono::steady_clock::now() > deadline) {
      misuse(CUDA_ERROR_LAUNCH_TIMEOUT, "running work still uses the memory");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

template <typename T, typename Value>
void put(void* cell, Value value) {
  *static_cast<T*>(cell) = static_cast<T>(value);
}

// An unknown address gets null values, and is not an error. The header leaves open what an unmapped
// address of a reserved range gets; here only the attribute MAPPED tells it from a mapped one.
void answer(CUpointer_attribute attribute, void* cell, uint64_t address, const Allocation* known) {
  AddressRange range = reservedRangeAt(address);
  const bool reserved = range.size > 0;
  if (known && !reserved) range = {known->base, known->size};
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put<CUcontext>(cell,
                            known && !known->pool && !reserved ? known->context->handle : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (!known) return put<unsigned>(cell, reserved ? CU_MEMORYTYPE_DEVICE : 0);
      return put<unsigned>(cell, known->onHost() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put<uint64_t>(cell, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return put<uint64_t>(cell, known && known->onHost() ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return put<uint64_t>(cell, known ? known->number : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return put<unsigned>(cell, 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put<int>(cell, known ? known->device : reserved ? 0 : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return put<uint64_t>(cell, range.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put<size_t>(cell, range.size);
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return put<unsigned>(cell, known != nullptr);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return put<CUmemoryPool>(cell, known && known->pool ? known->pool->handle : nullptr);
    default:
      misuse(CUDA_ERROR_INVALID_VALUE, "pointer attribute ", attribute,
             " is unknown or not emulated");
  }
}

}  // namespace

CUresult cuMemAlloc_v2(CUdeviceptr* result, size_t bytes) {
  return api(__func__, [&] {
    ContextPtr context = beginAllocation(bytes);
    CUdeviceptr& address = pointee(result);
    takeDeviceMemory(context->device, bytes);
    address = addDeviceAllocation(Kind::Device, context, bytes)->base;
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return api(__func__, [&] {
    currentContext();
    if (address == 0) return;
    auto find = [&] { return allocationToFree(address, Kind::Device, Kind::StreamOrdered); };
    if (!find()->pool) currentContextAfterPeerWork();
    AllocationPtr allocation = find();
    release(*allocation);
    discard(allocation);
  });
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return api(__func__, [&] {
    int device = currentContext()->device;
    if (free) *free = freeDeviceMemory(device);
    if (total) *total = machine().chip.memoryBytes;
  });
}

CUresult cuMemHostAlloc(void** result, size_t bytes, unsigned flags) {
  return api(__func__, [&] {
    ContextPtr context = beginAllocation(bytes);
    void*& address = pointee(result);
    requireFlags(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
                            CU_MEMHOSTALLOC_WRITECOMBINED);
    if (bytes > kMostPinnedBytes) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
    address = addHostAllocation(Kind::Pinned, context, poisonedMemory(bytes), bytes)->memory.get();
  });
}

CUresult cuMemFreeHost(void* address) {
  return api(__func__, [&] {
    currentContextAfterPeerWork();
    if (address == nullptr) return;
    discard(allocationToFree(reinterpret_cast<uint64_t>(address), Kind::Pinned, Kind::Pinned));
  });
}

CUresult cuMemHostRegister_v2(void* address, size_t bytes, unsigned flags) {
  return api(__func__, [&] {
    ContextPtr context = beginAllocation(bytes);
    requireFlags(flags, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                            CU_MEMHOSTREGISTER_READ_ONLY);
    require(isMapped(address, bytes), "the ", bytes, " bytes at ", hex(address),
            " are not host memory");
    if (overlapsAllocation(reinterpret_cast<uint64_t>(address), bytes)) {
      throw Failure{CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED};
    }
    std::shared_ptr<std::byte> borrowed(static_cast<std::byte*>(address), [](std::byte*) {});
    addHostAllocation(Kind::Registered, context, borrowed, bytes)->writable =
        (flags & CU_MEMHOSTREGISTER_READ_ONLY) == 0;
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return api(__func__, [&] {
    currentContextAfterPeerWork();
    auto address = reinterpret_cast<uint64_t>(pointer);
    if (!allocationAt(address))
      misuse(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, hex(address), " is not registered");
    AllocationPtr allocation = allocationToFree(address, Kind::Registered, Kind::Registered);
    std::weak_ptr<std::byte> memory = allocation->memory;
    discard(allocation);
    outwait(memory);
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return api(__func__, [&] {
    currentContext();
    AllocationPtr allocation = allocationAt(address);
    if (!allocation || allocation->released) throw Failure{CUDA_ERROR_NOT_FOUND};
    if (base) *base = allocation->base;
    if (size) *size = allocation->size;
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** cells,
                                CUdeviceptr address) {
  return api(__func__, [&] {
    require(count > 0 && attributes && cells, "there are no attributes, or no cells for them");
    AllocationPtr allocation = allocationAt(address);
    for (unsigned i = 0; i < count; ++i) {
      require(cells[i] != nullptr, "data[", i, "] is null");
      answer(attributes[i], cells[i], address,
             allocation && !allocation->released ? allocation.get() : nullptr);
    }
  });
}
