// Contexts, and each thread's stack of them.
#pragma once

#include <atomic>
#include <set>
#include <thread>

#include "call.h"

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
  /// All but the NULL stream. A destroyed one stays while it has work.
  std::vector<std::shared_ptr<Stream>> streams;
  /// The names of the cuBLAS handles and NCCL communicators made in it.
  std::vector<std::weak_ptr<std::string>> libraryHandles;

  /// The first error sticks.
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

/// The current context, after the wait of a call that may synchronize on hardware.
ContextPtr currentContextAfterPeerWork();

/// Fails the call unless the object that `what` names belongs to the current context.
void requireCurrent(const ContextPtr& owner, const char* what);

}  // namespace emulator
