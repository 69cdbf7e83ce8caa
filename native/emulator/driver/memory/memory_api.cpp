// Device and pinned allocation, and pointer queries.
//
// On hardware a free may synchronize, but need not. The emulator takes the worst of both: a free
// waits for queued NCCL work, which can deadlock, but not for the kernels and copies that still use
// the memory.
#include "host_memory.h"
#include "pool.h"

using namespace emulator;
using Kind = Allocation::Kind;

namespace {

// Pinned memory cannot be paged out, so a request above this size fails as it would on a real host.
constexpr uint64_t kMaxPinnedBytes = 256ull << 30;

ContextPtr beginAllocation(size_t bytes) {
  ContextPtr context = currentContextAfterPeerWork();
  addToCounter("allocations");
  require(bytes > 0, "the size is 0");
  return context;
}

// Waits until no running work uses the memory. The caller may unmap it next, which would crash such
// work.
void waitUntilUnused(const std::weak_ptr<std::byte>& memory) {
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
void put(void* out, Value value) {
  *static_cast<T*>(out) = static_cast<T>(value);
}

// Writes one attribute of an address. An unknown address gives null values and no error. cuda.h
// does not say what an unmapped address in a reserved range gives. Here it has the same memory type
// and range as a mapped one, and CU_POINTER_ATTRIBUTE_MAPPED tells them apart.
void writeAttribute(CUpointer_attribute attribute, void* out, uint64_t address,
                    const Allocation* known) {
  AddressRange range = reservedRangeAt(address);
  const bool reserved = range.size > 0;
  if (known && !reserved) range = {known->base, known->size};
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put<CUcontext>(out,
                            known && !known->pool && !reserved ? known->context->handle : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (!known) return put<unsigned>(out, reserved ? CU_MEMORYTYPE_DEVICE : 0);
      return put<unsigned>(out, known->onHost() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put<uint64_t>(out, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return put<uint64_t>(out, known && known->onHost() ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return put<uint64_t>(out, known ? known->number : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return put<unsigned>(out, 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put<int>(out, known ? known->device : reserved ? 0 : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return put<uint64_t>(out, range.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put<size_t>(out, range.size);
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return put<unsigned>(out, known != nullptr);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return put<CUmemoryPool>(out, known && known->pool ? known->pool->handle : nullptr);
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
    if (bytes > kMaxPinnedBytes) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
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
    waitUntilUnused(memory);
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return api(__func__, [&] {
    currentContext();
    AllocationPtr allocation = allocationAt(address);
    if (!allocation || allocation->freeRequested) throw Failure{CUDA_ERROR_NOT_FOUND};
    if (base) *base = allocation->base;
    if (size) *size = allocation->size;
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr address) {
  return api(__func__, [&] {
    require(count > 0 && attributes && data, "there are no attributes, or no cells for them");
    AllocationPtr allocation = allocationAt(address);
    for (unsigned i = 0; i < count; ++i) {
      require(data[i] != nullptr, "data[", i, "] is null");
      writeAttribute(attributes[i], data[i], address,
                     allocation && !allocation->freeRequested ? allocation.get() : nullptr);
    }
  });
}
