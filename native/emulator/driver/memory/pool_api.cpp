// The stream-ordered allocator, which never waits.
#include "driver/streams/stream.h"
#include "pool.h"

using namespace emulator;
using Kind = Allocation::Kind;

namespace {

void allocateInStream(CUdeviceptr* result, size_t bytes, const std::shared_ptr<Pool>& pool,
                      const StreamPtr& stream) {
  CUdeviceptr& address = pointee(result);
  addToCounter("allocations");
  address = 0;
  if (bytes == 0) return;
  pool->take(bytes);
  AllocationPtr allocation = addDeviceAllocation(Kind::StreamOrdered, stream->context, bytes);
  allocation->device = pool->device;
  allocation->pool = pool;
  allocation->allocatedBy = enqueue({stream}, {currentCall, nullptr});
  address = allocation->base;
}

}  // namespace

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream handle) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    allocateInStream(address, bytes, defaultPool(stream->context->device), stream);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream handle) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    allocateInStream(address, bytes, live<Pool>().get(pool), stream);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    if (address == 0) return;
    AllocationPtr allocation = allocationToFree(address, Kind::StreamOrdered, Kind::Device);
    release(*allocation);
    auto free = [allocation] {
      Lock lock(global<DriverLock>());
      discard(allocation);
    };
    allocation->freedBy =
        enqueue({stream}, {currentCall, [free](extension::Execution&) { free(); }, false, free});
    if (allocation->allocatedBy && !ordered(*allocation->allocatedBy, *allocation->freedBy)) {
      report(text(currentCall,
                  ": free before allocation: this stream does not wait for the one that makes ",
                  allocation->describe()));
    }
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* result, const CUmemPoolProps* given) {
  return api(__func__, [&] {
    CUmemoryPool& handle = pointee(result);
    const CUmemPoolProps& properties = pointee(given, "poolProps");
    require(properties.allocType == CU_MEM_ALLOCATION_TYPE_PINNED, "allocType is ",
            properties.allocType, ", not CU_MEM_ALLOCATION_TYPE_PINNED");
    require(properties.win32SecurityAttributes == nullptr, "win32SecurityAttributes is not null");
    for (unsigned char byte : properties.reserved)
      require(byte == 0, "the reserved bytes are not 0");
    int device = deviceAt(properties.location);
    auto pool = live<Pool>().create();
    pool->device = device;
#if CUDA_VERSION >= 12020
    if (properties.maxSize != 0) pool->limit = properties.maxSize;
#endif
    handle = pool->handle;
  });
}

// The pool's allocations stay valid until they are freed.
CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return api(__func__, [&] {
    live<Pool>().get(pool)->trimTo(0);
    live<Pool>().remove(pool);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return api(__func__, [&] {
    auto pool = live<Pool>().get(handle);
    require(value != nullptr, "value is null");
    switch (attribute) {
      case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        pool->releaseThreshold = *static_cast<cuuint64_t*>(value);
        break;
      case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
      case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
        require(*static_cast<cuuint64_t*>(value) == 0, "a high watermark can only be reset to 0");
        break;
      case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
      case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
      case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
        break;  // addresses are never reused here
      default:
        misuse(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute, " cannot be set");
    }
  });
}

CUresult cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc* grants, size_t count) {
  return api(__func__, [&] {
    auto pool = live<Pool>().get(handle);
    require(grants != nullptr || count == 0, "map is null");
    std::set<int> peers = pool->peers;
    for (const CUmemAccessDesc* grant = grants; grant != grants + count; ++grant) {
      int device = deviceAt(grant->location);
      if (grant->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
        peers.insert(device);
        continue;
      }
      require(grant->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE, "flags is ", grant->flags,
              ", but a pool takes only PROT_READWRITE or PROT_NONE");
      require(device != pool->device, "a pool's own device cannot lose its access");
      peers.erase(device);
    }
    pool->peers = peers;
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytesToKeep) {
  return api(__func__, [&] { live<Pool>().get(pool)->trimTo(bytesToKeep); });
}
