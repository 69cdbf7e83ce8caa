// Creating, choosing and destroying contexts.
#include <array>

#include "driver/kernels/module.h"
#include "driver/memory/pool.h"
#include "driver/streams/stream.h"

#if CUDA_VERSION < 12050
struct CUctxCreateParams {
  CUexecAffinityParam* execAffinityParams;
  int numExecAffinityParams;
  void* cigParams;
};
extern "C" CUresult cuCtxCreate_v4(CUcontext*, CUctxCreateParams*, unsigned, CUdevice);
#endif

using namespace emulator;

namespace {

ContextPtr& primaryContext(int device) {
  requireDevice(device);
  return global<std::array<ContextPtr, kMaxDevices>>()[device];
}

ContextPtr createContext(int device) {
  ContextPtr context = live<Context>().create();
  context->device = device;
  context->nullStream = std::make_shared<Stream>();
  context->nullStream->context = context;
  return context;
}

ContextPtr contextArgument(CUcontext handle) {
  return live<Context>().get(handle, CUDA_ERROR_INVALID_CONTEXT);
}

template <typename T>
std::vector<std::shared_ptr<T>> ownedBy(const ContextPtr& context) {
  return live<T>().select([&](const T& object) { return object.context == context; });
}

template <typename T>
void removeLeaked(const std::vector<std::shared_ptr<T>>& objects, std::vector<std::string>& leaks) {
  for (const auto& object : objects) {
    leaks.push_back(text("the ", T::kNoun, " ", hex(object->handle)));
    live<T>().remove(object->handle);
  }
}

// Removes the objects that the program left in a destroyed context, and returns their descriptions.
std::vector<std::string> removeLeftovers(const ContextPtr& context) {
  std::vector<std::string> leaks;
  for (const AllocationPtr& allocation : liveAllocations()) {
    if (allocation->context != context) continue;
    leaks.push_back(allocation->describe());
    release(*allocation);
    discard(allocation);
  }
  auto modules = ownedBy<Module>(context);
  removeLeaked(modules, leaks);
  for (const auto& module : modules) unload(*module);
  removeLeaked(ownedBy<Stream>(context), leaks);
  removeLeaked(ownedBy<Event>(context), leaks);
  for (const auto& handle : context->libraryHandles) {
    if (auto name = handle.lock()) leaks.push_back(*name);
  }
  // Pools belong to the device, so a pool is a leak only when the device's last context ends.
  int device = context->device;
  if (live<Context>()
          .select([&](const Context& other) { return other.device == device && !other.destroyed; })
          .empty()) {
    auto pools = live<Pool>().select([&](const Pool& pool) { return pool.device == device; });
    for (const auto& pool : pools) pool->trimTo(0);
    removeLeaked(pools, leaks);
  }
  defaultPool(device)->trimTo(0);
  return leaks;
}

void tearDown(const ContextPtr& context) {
  bool couldCleanUp = context->stickyError == CUDA_SUCCESS;
  context->destroyed = true;
  context->cancelled = true;
  demandAll(unfinishedTasks(*context));
  // A released primary context keeps its handle, because a thread may still pass it to
  // cuCtxSetCurrent to restore its context stack.
  if (!context->primary) live<Context>().remove(context->handle);
  for (const std::string& leak : removeLeftovers(context)) {
    if (couldCleanUp)
      report(
          text(currentCall, ": leak: ", leak, " outlives its context on device ", context->device));
  }
  context->nullStream = nullptr;
  context->threadStreams.clear();
  context->streams.clear();
}

// Runs the context's queued work first, so that its faults are reported. The context is destroyed
// even if that work deadlocks.
void destroy(const ContextPtr& context) {
  context->closing = true;
  try {
    awaitPeerWork();
    Tasks tasks = unfinishedTasks(*context);
    if (!tasks.empty()) await(tasks);
  } catch (const Failure&) {
    tearDown(context);
    throw;
  }
  tearDown(context);
}

}  // namespace

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice device) {
  return api(__func__, [&] {
    CUcontext& handle = pointee(result);
    ContextPtr& context = primaryContext(device);
    if (!context) context = createContext(device);
    context->primary = true;
    ++context->retains;
    handle = context->handle;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return api(__func__, [&] {
    ContextPtr context = primaryContext(device);
    if (!context)
      misuse(CUDA_ERROR_INVALID_CONTEXT, "the primary context of device ", device,
             " is not retained");
    if (--context->retains > 0) return;
    primaryContext(device) = nullptr;
    destroy(context);
  });
}

CUresult cuCtxCreate_v4(CUcontext* result, CUctxCreateParams* parameters, unsigned flags,
                        CUdevice device) {
  return api(__func__, [&] {
    CUcontext& handle = pointee(result);
    requireDevice(device);
    requireFlags(flags, CU_CTX_FLAGS_MASK);
    if (parameters && (parameters->execAffinityParams || parameters->cigParams)) {
      misuse(CUDA_ERROR_NOT_SUPPORTED, "execution affinity and CUDA in Graphics are not emulated");
    }
    contextStack().push_back(createContext(device));
    handle = contextStack().back()->handle;
  });
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
  return api(__func__, [&] {
    ContextPtr context = contextArgument(handle);
    if (context->primary)
      misuse(CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
    if (context->closing)
      misuse(CUDA_ERROR_INVALID_CONTEXT, "another thread is destroying the context");
    if (!contextStack().empty() && contextStack().back() == context) contextStack().pop_back();
    destroy(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return api(__func__, [&] {
    pointee(context) = contextStack().empty() ? nullptr : contextStack().back()->handle;
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return api(__func__, [&] {
    ContextPtr context = handle ? contextArgument(handle) : nullptr;
    if (!contextStack().empty()) contextStack().pop_back();
    if (context) contextStack().push_back(context);
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return api(__func__, [&] { contextStack().push_back(contextArgument(context)); });
}

CUresult cuCtxPopCurrent_v2(CUcontext* popped) {
  return api(__func__, [&] {
    if (contextStack().empty())
      misuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (popped) *popped = contextStack().back()->handle;
    contextStack().pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return api(__func__, [&] { pointee(device) = currentContextEvenIfFailed()->device; });
}

CUresult cuCtxSynchronize() {
  return api(__func__, [&] {
    ContextPtr context = currentContext();
    synchronize(context, unfinishedTasks(*context));
  });
}

// These two only tell a profiler when to record. They are declared here because not every toolkit
// has cudaProfiler.h.
extern "C" CUresult cuProfilerStart() {
  return api(__func__, [] { currentContext(); });
}

extern "C" CUresult cuProfilerStop() {
  return api(__func__, [] { currentContext(); });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return api(__func__, [&] {
    currentContext();
    if (least) *least = 0;
    if (greatest) *greatest = -5;
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext handle, unsigned flags) {
  return api(__func__, [&] {
    ContextPtr context = currentContext(), peer = contextArgument(handle);
    peer->requireHealthy();
    requireFlags(flags, 0);
    if (peer->device == context->device) throw Failure{CUDA_ERROR_PEER_ACCESS_UNSUPPORTED};
    if (!context->peers.insert(handle).second)
      throw Failure{CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED};
  });
}
