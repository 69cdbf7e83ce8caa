// What the driver stand-in offers the NCCL and cuBLAS stand-ins, beyond the driver API.
//
// libcuda.so.1 exports everything in this namespace. Any thread may call any function, queued work
// included, and none throws. Only wait() and waitForPeerWork() block.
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

/// Counts a library's object ("a cuBLAS handle") in `liveHandles` until the result is dropped. It
/// is reported as a leak if its context is destroyed first.
std::shared_ptr<void> trackHandle(CUcontext context, const std::string& name);

/// Adds one to `hostWaits` and to this thread's `threadHostWaits`.
void countHostWait();

/// How long a wait may see no progress before it counts as a deadlock (CUDA_EMULATOR_TIMEOUT).
std::chrono::milliseconds deadlockTimeout();

/// Context handles are never reused, not even by a device's next primary context.
struct Place {
  CUcontext context;
  int device;
};

/// The calling thread's context. Empty before cuInit, with none current, or if it was destroyed.
std::optional<Place> currentPlace();

/// Where a stream's work runs; a NULL stream is that of `context`. Empty for a stale or unknown
/// stream, or if `context` was destroyed.
std::optional<Place> placeOf(CUstream stream, CUcontext context);

/// Why work of `context` could not reach a range, or "" if it could. This is for checking
/// arguments at the call: stream-ordered memory passes from the call that allocates it to the call
/// that frees it, whether or not those have run.
std::string checkRange(CUcontext context, const void* address, size_t bytes);

/// The device whose memory holds an address. Empty for host memory and for a bad address.
std::optional<int> deviceOf(const void* address);

/// One run of queued work. It lives until the work's function returns, and until then any thread
/// may use it.
class Execution {
 public:
  /// The host memory behind a device or pinned range, valid while this lives. Checks bounds,
  /// lifetime, stream order, peer access and that `address` is a multiple of `alignment`. A bad
  /// range is passed to fail() with `what` ("sendbuff") in the message, and gives null. An empty
  /// range is always good and never null.
  virtual std::byte* resolve(const void* address, size_t bytes, size_t alignment,
                             const std::string& what) = 0;

  /// Reports a fault under the work's name, and makes `error` the context's sticky error.
  virtual void fail(CUresult error, const std::string& fault) = 0;

  /// True once the work should give up: its context has a sticky error (a deadlock is one) or was
  /// destroyed. Work that blocks must look at least every 50 ms.
  virtual bool cancelled() const = 0;

  /// Says that blocked work has moved on, which restarts the deadlock timer.
  virtual void noteProgress() = 0;

 protected:
  ~Execution() = default;
};

struct Task;

/// Names queued work. Keeping one does not keep the work's functions, which are dropped after use.
using Ticket = std::shared_ptr<Task>;

struct Work {
  /// Starts each report, for example "ncclAllReduce on rank 2".
  std::string name;

  /// Runs at most once, on a thread of the driver with no context current and no lock held, after
  /// it has been demanded and everything before it in its streams has finished.
  std::function<void(Execution&)> run;

  /// Work that waits on peers gets a thread to itself and may block, and calls that may
  /// synchronise on hardware (cuMemAlloc and the like) wait for it. Other work must not block.
  bool waitsOnPeers = false;

  /// Optional. Runs in place of `run` if the context has failed by then.
  std::function<void()> skipped = nullptr;

  /// Work of any stream that must finish first. Null tickets are ignored.
  std::vector<Ticket> after = {};
};

/// Queues work behind everything in `streams`, all of which then wait for it. They must belong to
/// `context`, which need not be current. Returns the context's sticky error if it has one, or
/// CUDA_ERROR_INVALID_HANDLE or CUDA_ERROR_INVALID_CONTEXT with a report.
CUresult enqueue(CUcontext context, const std::vector<CUstream>& streams, Work work,
                 Ticket* ticket = nullptr);

/// Starts the work and all that it depends on, in the background.
void demand(const Ticket& ticket);

/// Whether the work has run or been skipped. Asking demands nothing.
bool finished(const Ticket& ticket);

/// Whether `earlier` is unfinished and `later` cannot start before it ends.
bool dependsOn(const Ticket& later, const Ticket& earlier);

/// Demands the work and blocks until it has finished, as one host wait of the API function `call`.
/// Returns its context's sticky error, which is CUDA_ERROR_LAUNCH_TIMEOUT after a deadlock.
CUresult wait(const Ticket& ticket, const std::string& call);

/// Blocks as cuMemAlloc does: until all queued work of this process that waits on peers has
/// finished. Returns CUDA_ERROR_LAUNCH_TIMEOUT after reporting a deadlock.
CUresult waitForPeerWork(const std::string& call);

}  // namespace emulator::extension
#pragma GCC visibility pop
