#include "context.h"

#include "driver/streams/scheduler.h"

namespace emulator {

void Context::fail(CUresult error) {
  if (stickyError == CUDA_SUCCESS) stickyError = error;
  cancelled = true;
}

void Context::requireHealthy() const {
  if (destroyed)
    misuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context ", hex(handle), " was destroyed");
  if (stickyError != CUDA_SUCCESS) throw Failure{stickyError};
}

std::vector<ContextPtr>& contextStack() {
  thread_local std::vector<ContextPtr> stack;
  return stack;
}

ContextPtr currentContextEvenIfFailed() {
  if (contextStack().empty()) {
    misuse(CUDA_ERROR_INVALID_CONTEXT,
           "this thread has no current context; call cuCtxSetCurrent or cuCtxPushCurrent on it");
  }
  ContextPtr context = contextStack().back();
  if (context->destroyed) context->requireHealthy();
  return context;
}

ContextPtr currentContext() {
  ContextPtr context = currentContextEvenIfFailed();
  context->requireHealthy();
  return context;
}

ContextPtr currentContextAfterPeerWork() {
  currentContext();
  awaitPeerWork();
  return currentContext();
}

void requireCurrent(const ContextPtr& owner, const char* what) {
  ContextPtr current = currentContext();
  if (owner != current) {
    misuse(CUDA_ERROR_INVALID_HANDLE, what, " belongs to the context ", hex(owner->handle),
           " of device ", owner->device, ", but the current one is ", hex(current->handle),
           " of device ", current->device);
  }
}

}  // namespace emulator
