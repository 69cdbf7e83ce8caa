// Implements extension.h for the other stand-ins, and cuEmulatorCounter for the tests.
#include "driver/kernels/module.h"
#include "driver/streams/stream.h"

namespace emulator::extension {
namespace {

// Atomic instead of guarded by the lock, because a handle may be dropped with or without the lock
// held.
std::atomic<long long> liveHandles{0};

ContextPtr liveContext(CUcontext handle) {
  ContextPtr context = live<Context>().find(handle);
  return context && !context->destroyed ? context : nullptr;
}

Place placeOf(const Context& context) { return {context.handle, context.device}; }

}  // namespace

std::shared_ptr<void> trackHandle(CUcontext handle, const std::string& name) {
  ++liveHandles;
  std::shared_ptr<std::string> token(new std::string(name), [](std::string* dropped) {
    --liveHandles;
    delete dropped;
  });
  Lock lock(global<DriverLock>());
  if (ContextPtr context = liveContext(handle)) {
    auto& handles = context->libraryHandles;
    auto dropped = [](const auto& other) { return other.expired(); };
    handles.erase(std::remove_if(handles.begin(), handles.end(), dropped), handles.end());
    handles.push_back(token);
  }
  return token;
}

std::optional<Place> currentPlace() {
  Lock lock(global<DriverLock>());
  if (contextStack().empty() || contextStack().back()->destroyed) return std::nullopt;
  return placeOf(*contextStack().back());
}

std::optional<Place> placeOf(CUstream handle, CUcontext contextHandle) {
  Lock lock(global<DriverLock>());
  ContextPtr context = liveContext(contextHandle);
  StreamPtr stream = context ? findStream(handle, context) : nullptr;
  if (!stream) return std::nullopt;
  return placeOf(*stream->context);
}

std::string checkRange(CUcontext handle, const void* address, size_t bytes) {
  Lock lock(global<DriverLock>());
  ContextPtr context = liveContext(handle);
  if (!context) return "the context was destroyed";
  return bytes == 0
             ? ""
             : problemAtCall(*context, Engine::Kernel, reinterpret_cast<uint64_t>(address), bytes);
}

std::optional<int> deviceOf(const void* address) {
  Lock lock(global<DriverLock>());
  AllocationPtr allocation = allocationAt(reinterpret_cast<uint64_t>(address));
  if (!allocation || allocation->freeRequested || allocation->onHost()) return std::nullopt;
  return allocation->device;
}

CUresult enqueue(CUcontext contextHandle, const std::vector<CUstream>& handles, Work work,
                 TaskPtr* queued) {
  std::string name = work.name;
  return api(name.c_str(), [&] {
    ContextPtr context = liveContext(contextHandle);
    if (!context) misuse(CUDA_ERROR_INVALID_CONTEXT, "the context was destroyed");
    context->requireHealthy();
    require(!handles.empty(), "the work has no stream");
    std::vector<StreamPtr> streams;
    for (CUstream handle : handles) {
      StreamPtr stream = findStream(handle, context);
      streams.push_back(stream ? stream : live<Stream>().get(handle));
      if (streams.back()->context != context)
        misuse(CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another context");
    }
    TaskPtr task = emulator::enqueue(streams, std::move(work));
    if (queued) *queued = task;
  });
}

void demand(const TaskPtr& task) {
  Lock lock(global<DriverLock>());
  demandAll({task});
}

bool finished(const TaskPtr& task) {
  Lock lock(global<DriverLock>());
  return allFinished({task});
}

bool dependsOn(const TaskPtr& later, const TaskPtr& earlier) {
  Lock lock(global<DriverLock>());
  return later && earlier && !earlier->finished && ordered(*earlier, *later);
}

}  // namespace emulator::extension

using namespace emulator;

long long cuEmulatorCounter(const char* counter) {
  std::string name = counter ? counter : "";
  Lock lock(global<DriverLock>());
  if (name == "liveAllocations") return liveAllocations().size();
  if (name == "liveStreams") return live<Stream>().size();
  if (name == "liveEvents") return live<Event>().size();
  if (name == "liveModules") return live<Module>().size();
  if (name == "liveHandles") return extension::liveHandles;
  if (name == "liveContexts") {
    return live<Context>().select([](const Context& context) { return !context.destroyed; }).size();
  }
  return counterValue(name);
}
