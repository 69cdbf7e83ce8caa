// cuMemcpy and cuMemset. Every copy is treated as 2D, and a 1D copy has one row.
#include <cstring>

#include "driver/streams/execution.h"
#include "driver/streams/stream.h"
#include "host_memory.h"

using namespace emulator;

namespace {

struct Extent {
  uint64_t width;
  uint64_t height = 1;
};

// The source or the destination of a copy, as the caller gave it.
struct Side {
  CUmemorytype type;
  uint64_t address;
  uint64_t pitch = 0;
};

Side host(const void* address) { return {CU_MEMORYTYPE_HOST, reinterpret_cast<uint64_t>(address)}; }
Side device(CUdeviceptr address) { return {CU_MEMORYTYPE_DEVICE, address}; }
Side unified(CUdeviceptr address) { return {CU_MEMORYTYPE_UNIFIED, address}; }

// A source or destination that check() has accepted.
struct Operand {
  const char* role;
  uint64_t address;
  uint64_t pitch;
  AllocationPtr allocation;  // null for pageable memory

  bool onHost() const { return !allocation || allocation->onHost(); }

  std::byte* resolve(extension::Execution& execution) const {
    if (!allocation) return reinterpret_cast<std::byte*>(address);
    std::byte* memory = TaskExecution::of(execution).resolveForCopy(*allocation, role);
    return memory ? memory + (address - allocation->base) : nullptr;
  }
};

Operand check(const Stream& stream, const char* role, Side side, Extent extent) {
  uint64_t span;
  bool overflows = __builtin_mul_overflow(side.pitch, extent.height - 1, &span) ||
                   __builtin_add_overflow(span, extent.width, &span);
  require(!overflows, role, " spans more than 2^64 bytes");
  require(side.type != CU_MEMORYTYPE_HOST || !isDeviceAddress(side.address), role,
          " must be host memory, but is a device address");
  AllocationPtr allocation = allocationAt(side.address);
  if (allocation || side.type == CU_MEMORYTYPE_DEVICE || isDeviceAddress(side.address)) {
    std::string problem = problemAtCall(*stream.context, Engine::Copy, side.address, span);
    require(problem.empty(), role, ": ", problem);
  } else if (!isMapped(side.address, span)) {
    misuse(CUDA_ERROR_INVALID_VALUE, role, ": the ", span, " bytes at ", hex(side.address),
           " are not host memory");
  }
  return {role, side.address, side.pitch, allocation};
}

Operand checkDestination(const Stream& stream, Side side, Extent extent) {
  Operand to = check(stream, "the destination", side, extent);
  require(!to.allocation || to.allocation->writable, "the destination was registered as read-only");
  return to;
}

void copyRows(std::byte* to, uint64_t toPitch, const std::byte* from, uint64_t fromPitch,
              Extent extent) {
  for (uint64_t row = 0; row < extent.height; ++row) {
    std::memmove(to + row * toPitch, from + row * fromPitch, extent.width);
  }
}

enum class Mode { Async, Blocking };

// Pinned memory is accessed when the copy runs. Pageable memory is accessed only during the call: a
// pageable source is copied to a staging buffer, and for a pageable destination the call waits.
void copy(const StreamPtr& stream, Side destination, Side source, Extent extent,
          Mode mode = Mode::Async) {
  if (extent.width == 0 || extent.height == 0) return;
  Operand to = checkDestination(*stream, destination, extent);
  Operand from = check(*stream, "the source", source, extent);
  uint64_t distance = std::max(to.address, from.address) - std::min(to.address, from.address);
  require(distance == 0 || distance >= extent.width, "the source and the destination overlap");

  std::shared_ptr<std::byte[]> staged;
  if (!from.allocation && !to.onHost()) {
    if (mode == Mode::Blocking) synchronize(stream->context, outstandingWork(*stream));
    staged.reset(new std::byte[extent.width * extent.height]);
    copyRows(staged.get(), extent.width, reinterpret_cast<std::byte*>(from.address), from.pitch,
             extent);
    from = {from.role, reinterpret_cast<uint64_t>(staged.get()), extent.width, nullptr};
  }
  TaskPtr task =
      enqueue({stream}, {currentCall, [to, from, extent, staged](extension::Execution& run) {
                           const std::byte* bytes = from.resolve(run);
                           std::byte* target = bytes ? to.resolve(run) : nullptr;
                           if (target) copyRows(target, to.pitch, bytes, from.pitch, extent);
                         }});

  bool alwaysWaits = !to.allocation || (to.onHost() && from.onHost());
  bool waitsIfBlocking = !staged && (to.onHost() || from.onHost());
  if (!alwaysWaits && !(waitsIfBlocking && mode == Mode::Blocking)) return;
  try {
    synchronize(stream->context, {task});
  } catch (const Failure& failure) {
    // Cancel the copy, which could otherwise access the caller's memory after the call has
    // returned.
    stream->context->fail(failure.result);
    throw;
  }
}

Side rectangleSide(const char* prefix, CUmemorytype type, const void* hostAddress,
                   CUdeviceptr deviceAddress, uint64_t x, uint64_t y, uint64_t pitch,
                   Extent extent) {
  require(
      type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED,
      prefix, "MemoryType is ", type, ", but must be host, device or unified");
  if (extent.height > 1 || y > 0) {
    require(pitch <= kMaxPitch, prefix, "Pitch is ", pitch, ", but the limit is ", kMaxPitch);
    require(x <= pitch && extent.width <= pitch - x, prefix, "Pitch is ", pitch, ", less than ",
            prefix, "XInBytes + WidthInBytes (", x, " + ", extent.width, ")");
  }
  uint64_t base = type == CU_MEMORYTYPE_HOST ? host(hostAddress).address : deviceAddress;
  return {type, base + y * pitch + x, pitch};
}

template <typename T>
void fill(CUstream handle, CUdeviceptr address, T value, size_t count) {
  StreamPtr stream = streamArgument(handle);
  if (count == 0) return;
  if (address % sizeof(T) != 0) {
    misuse(CUDA_ERROR_INVALID_VALUE, "misaligned: ", hex(address), " is not a multiple of ",
           sizeof(T));
  }
  Operand to =
      checkDestination(*stream, {CU_MEMORYTYPE_DEVICE, address, sizeof(T)}, {sizeof(T), count});
  enqueue({stream}, {currentCall, [to, value, count](extension::Execution& run) {
                       if (std::byte* target = to.resolve(run))
                         std::fill_n(reinterpret_cast<T*>(target), count, value);
                     }});
}

CUresult copyCall(const char* name, Side to, Side from, size_t bytes, CUstream stream,
                  Mode mode = Mode::Async) {
  return api(name, [&] { copy(streamArgument(stream), to, from, {bytes}, mode); });
}

}  // namespace

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copyCall(__func__, unified(to), unified(from), bytes, nullptr, Mode::Blocking);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t bytes) {
  return copyCall(__func__, device(to), host(from), bytes, nullptr, Mode::Blocking);
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) {
  return copyCall(__func__, host(to), device(from), bytes, nullptr, Mode::Blocking);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copyCall(__func__, device(to), device(from), bytes, nullptr, Mode::Blocking);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copyCall(__func__, unified(to), unified(from), bytes, stream);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copyCall(__func__, device(to), host(from), bytes, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copyCall(__func__, host(to), device(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copyCall(__func__, device(to), device(from), bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext toContext, CUdeviceptr from,
                           CUcontext fromContext, size_t bytes, CUstream handle) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    for (auto [address, named] : {std::pair(to, toContext), std::pair(from, fromContext)}) {
      ContextPtr context = live<Context>().get(named, CUDA_ERROR_INVALID_CONTEXT);
      context->requireHealthy();
      AllocationPtr allocation = allocationAt(address);
      if (allocation && allocation->device != context->device) {
        misuse(CUDA_ERROR_INVALID_VALUE, allocation->describe(),
               " was given with a context of device ", context->device);
      }
    }
    copy(stream, device(to), device(from), {bytes});
  });
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* given, CUstream handle) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    const CUDA_MEMCPY2D& c = pointee(given, "pCopy");
    Extent extent{c.WidthInBytes, c.Height};
    Side to = rectangleSide("dst", c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, c.dstY,
                            c.dstPitch, extent);
    Side from = rectangleSide("src", c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, c.srcY,
                              c.srcPitch, extent);
    copy(stream, to, from, extent);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return api(__func__, [&] { fill(stream, to, value, count); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return api(__func__, [&] { fill(stream, to, value, count); });
}
