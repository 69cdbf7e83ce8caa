// The functions that the driver stand-in exports for the NCCL and cuBLAS stand-ins, in addition to
// the driver API.
//
// libcuda.so.1 exports everything in this namespace. Any thread may call any function, including a
// thread that is running queued work, and no function throws or blocks.
#pragma once

#include <cuda.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace emulator::extension {

/// Prints a fault to stderr, and keeps it for cuEmulatorTakeReports.
void report(const std::string& fault);

/// Counts a library's object, named like "a cuBLAS handle", in the counter `liveHandles` until the
/// returned pointer is dropped. The object is reported as a leak if its context is destroyed first.
std::shared_ptr<void> trackHandle(CUcontext context, const std::string& name);

/// Adds one to `hostWaits` and to this thread's `threadHostWaits`.
void countHostWait();

/// How long a wait may see no progress before it counts as a deadlock (CUDA_EMULATOR_TIMEOUT).
std::chrono::milliseconds deadlockTimeout();

/// A context and its device. A context handle is never reused, not even by the device's next
/// primary context.
struct Place {
  CUcontext context;
  int device;
};

/// The calling thread's current context. Empty before cuInit, if no context is current, or if the
/// current one was destroyed.
std::optional<Place> currentPlace();

/// The context in which a stream's work runs. A NULL stream means the NULL stream of `context`.
/// Empty if the stream is destroyed or unknown, or if `context` was destroyed.
std::optional<Place> placeOf(CUstream stream, CUcontext context);

/// Returns why work in `context` could not access the range, or "" if it could. This checks
/// arguments at the time of the API call, so stream-ordered memory counts as valid from the
/// cuMemAllocAsync call to the cuMemFreeAsync call, whether or not their streams have run them yet.
std::string checkRange(CUcontext context, const void* address, size_t bytes);

/// The device whose memory holds an address. Empty for host memory and for a bad address.
std::optional<int> deviceOf(const void* address);

/// What queued work uses to access memory and report faults while it runs. Any thread may use this
/// object until the work's function returns.
class Execution {
 public:
  /// Returns the host memory behind a range of device or pinned memory, valid for the life of this
  /// object. Checks bounds, lifetime, stream order, peer access and that `address` is a multiple of
  /// `alignment`. For a bad range it calls fail(), with `what` (such as "sendbuff") in the message,
  /// and returns null. An empty range always gives a non-null pointer.
  virtual std::byte* resolve(const void* address, size_t bytes, size_t alignment,
                             const std::string& what) = 0;

  /// Reports a fault under the work's name, and makes `error` the context's sticky error.
  virtual void fail(CUresult error, const std::string& fault) = 0;

  /// True once the work should give up, because its context was destroyed or has a sticky error,
  /// such as a deadlock. Work that blocks must call this at least every 50 ms.
  virtual bool cancelled() const = 0;

  /// Tells the driver that long-running work has made progress, which restarts the deadlock timer.
  virtual void noteProgress() = 0;

 protected:
  ~Execution() = default;
};

struct Task;

/// Refers to queued work. Holding it does not keep the work's functions alive: they are dropped
/// once they have run.
using TaskPtr = std::shared_ptr<Task>;

struct Work {
  /// The prefix of the work's reports, such as "ncclAllReduce on rank 2".
  std::string name;

  /// Runs at most once, after the work has been demanded (see demand()) and all earlier work in its
  /// streams has finished. It runs on a driver thread, with no context current and no lock held.
  std::function<void(Execution&)> run;

  /// Whether the work waits for other ranks, as an NCCL operation does. Such work gets its own
  /// thread and may block. Calls that may synchronize on hardware, such as cuMemAlloc, wait for it.
  /// Other work must not block.
  bool waitsOnPeers = false;

  /// Optional. Runs instead of `run` if the context has failed before the work starts.
  std::function<void()> skipped = nullptr;

  /// Tasks in any stream that must finish first. Null entries are ignored.
  std::vector<TaskPtr> after = {};
};

/// Queues the work at the end of every stream in `streams`, and sets `*queued` if that is given.
/// The streams must belong to `context`, which need not be current. Returns the context's sticky
/// error if it has one. A bad stream or context is reported, and gives CUDA_ERROR_INVALID_HANDLE or
/// CUDA_ERROR_INVALID_CONTEXT.
CUresult enqueue(CUcontext context, const std::vector<CUstream>& streams, Work work,
                 TaskPtr* queued = nullptr);

/// Queued work is lazy: it runs only once it is demanded. This starts the task and all that it
/// depends on, in the background.
void demand(const TaskPtr& task);

/// Whether the task has run or been skipped. This does not demand the task.
bool finished(const TaskPtr& task);

/// Whether `earlier` is unfinished and `later` cannot start before it ends.
bool dependsOn(const TaskPtr& later, const TaskPtr& earlier);

}  // namespace emulator::extension
#pragma GCC visibility pop
