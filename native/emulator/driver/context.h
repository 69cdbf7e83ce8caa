// Contexts, and each thread's context stack.
#pragma once

#include <atomic>
#include <set>
#include <thread>

#include "api_call.h"

namespace emulator {

struct Stream;

struct Context {
  static constexpr const char* kNoun = "context";

  CUcontext handle = nullptr;
  int device = 0;
  bool primary = false;
  int retains = 0;
  bool closing = false;
  bool destroyed = false;
  CUresult stickyError = CUDA_SUCCESS;
  /// Set by a sticky error or by destruction. Running work reads it without the lock.
  std::atomic<bool> cancelled{false};
  std::set<CUcontext> peers;

  std::shared_ptr<Stream> nullStream;
  std::map<std::thread::id, std::shared_ptr<Stream>> threadStreams;
  /// Every stream but the NULL stream. A destroyed stream stays here until its work has finished.
  std::vector<std::shared_ptr<Stream>> streams;
  /// The names of the cuBLAS handles and NCCL communicators created in this context.
  std::vector<std::weak_ptr<std::string>> libraryHandles;

  /// Sets the sticky error, unless one is already set, and cancels the context's work.
  void fail(CUresult error);

  /// Fails the call if the context was destroyed or has a sticky error.
  void requireHealthy() const;
};

using ContextPtr = std::shared_ptr<Context>;

/// This thread's stack, with the current context last.
std::vector<ContextPtr>& contextStack();

/// The current context, which may have a sticky error.
ContextPtr currentContextEvenIfFailed();

ContextPtr currentContext();

/// Waits for all queued NCCL work, as a call that may synchronize on hardware must, and then
/// returns the current context.
ContextPtr currentContextAfterPeerWork();

/// Fails the call unless `owner` is the current context. `what` names the owned object in the
/// report.
void requireCurrent(const ContextPtr& owner, const char* what);

}  // namespace emulator
