// The calls on streams and events.
#include "stream.h"

// Both versions are exported, whichever one cuda.h maps the name to.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);
extern "C" CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end);

using namespace emulator;

namespace {

void createStream(CUstream* result, unsigned flags) {
  ContextPtr context = currentContext();
  CUstream& handle = pointee(result);
  requireFlags(flags, CU_STREAM_NON_BLOCKING);
  StreamPtr stream = live<Stream>().create();
  stream->blocking = flags == CU_STREAM_DEFAULT;
  addStream(stream, context);
  handle = stream->handle;
}

std::shared_ptr<Event> eventArgument(CUevent handle) {
  currentContext();
  auto event = live<Event>().get(handle);
  event->context->requireHealthy();
  return event;
}

void query(Poll& poll, Tasks tasks) {
  if (poll.finished(std::move(tasks))) return;
  // Release the lock for a moment, so that a caller that spins on a query does not starve the
  // workers.
  Unlocked unlocked;
  std::this_thread::yield();
  throw Failure{CUDA_ERROR_NOT_READY};
}

void elapsedTime(float* milliseconds, CUevent from, CUevent to) {
  auto start = eventArgument(from), end = eventArgument(to);
  float& elapsed = pointee(milliseconds);
  for (const auto& event : {start, end}) {
    if (!event->timed)
      misuse(CUDA_ERROR_INVALID_HANDLE, "an event was made with CU_EVENT_DISABLE_TIMING");
    if (!event->record) misuse(CUDA_ERROR_INVALID_HANDLE, "an event was never recorded");
  }
  if (start->context != end->context)
    misuse(CUDA_ERROR_INVALID_HANDLE, "the events belong to different contexts");
  query(end->poll, {start->record, end->record});
  elapsed =
      std::chrono::duration<float, std::milli>(end->record->finishTime - start->record->finishTime)
          .count();
}

}  // namespace

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return api(__func__, [&] { createStream(stream, flags); });
}

// The priority is ignored: it is only a hint, and no result may depend on it.
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  return api(__func__, [&] { createStream(stream, flags); });
}

CUresult cuStreamDestroy_v2(CUstream handle) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    if (!stream->handle) misuse(CUDA_ERROR_INVALID_HANDLE, "a default stream cannot be destroyed");
    stream->destroyed = true;
    live<Stream>().remove(handle);
  });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  return api(__func__, [&] {
    StreamPtr stream = live<Stream>().find(handle);
    pointee(context) = (stream ? stream : streamArgument(handle))->context->handle;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    synchronize(stream->context, outstandingWork(*stream));
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    query(stream->poll, outstandingWork(*stream));
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return api(__func__, [&] {
    requireFlags(flags, CU_EVENT_WAIT_DEFAULT);
    StreamPtr waiting = streamArgument(stream);
    Work marker{currentCall, nullptr};
    marker.after = {eventArgument(event)->record};
    enqueue({waiting}, std::move(marker));
  });
}

CUresult cuEventCreate(CUevent* result, unsigned flags) {
  return api(__func__, [&] {
    ContextPtr context = currentContext();
    CUevent& handle = pointee(result);
    requireFlags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS);
    bool timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    require(!timed || !(flags & CU_EVENT_INTERPROCESS),
            "CU_EVENT_INTERPROCESS needs CU_EVENT_DISABLE_TIMING");
    auto event = live<Event>().create();
    event->context = context;
    event->timed = timed;
    handle = event->handle;
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return api(__func__, [&] { live<Event>().remove(eventArgument(event)->handle); });
}

CUresult cuEventRecord(CUevent eventHandle, CUstream streamHandle) {
  return api(__func__, [&] {
    auto event = eventArgument(eventHandle);
    StreamPtr stream = streamArgument(streamHandle);
    if (event->context != stream->context) {
      misuse(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
    }
    event->record = enqueue({stream}, {currentCall, nullptr});
  });
}

CUresult cuEventQuery(CUevent handle) {
  return api(__func__, [&] {
    auto event = eventArgument(handle);
    query(event->poll, {event->record});
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return api(__func__, [&] {
    auto event = eventArgument(handle);
    synchronize(event->context, {event->record});
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return api(__func__, [&] { elapsedTime(milliseconds, start, end); });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return api(__func__, [&] { elapsedTime(milliseconds, start, end); });
}
