// Streams and events: which earlier work new work must wait for.
#pragma once

#include "scheduler.h"

namespace emulator {

struct Stream {
  static constexpr const char* kNoun = "stream";

  CUstream handle = nullptr;  // null for the NULL stream and the per-thread streams
  ContextPtr context;
  uint64_t streamId = newHandle();
  bool blocking = true;  // synchronizes with the NULL stream
  bool destroyed = false;
  bool capturing = false;
  TaskPtr last;
  Poll poll;
  uint64_t queued = 0;  // operations so far
  /// The task to demand when the next kMaxBacklog operations have been queued.
  TaskPtr backlogMarker;
};

using StreamPtr = std::shared_ptr<Stream>;

struct Event {
  static constexpr const char* kNoun = "event";

  CUevent handle = nullptr;
  ContextPtr context;
  bool timed = true;
  TaskPtr record;
  Poll poll;
};

/// The stream with this handle, or null if it is destroyed or unknown. The default-stream handles
/// mean the default streams of `context`.
StreamPtr findStream(CUstream handle, const ContextPtr& context);

/// Returns the stream with this handle. Fails the call if the stream's context or the current one
/// is destroyed or has a sticky error.
StreamPtr streamArgument(CUstream handle);

void addStream(const StreamPtr& stream, const ContextPtr& context);

/// The work that must finish before the stream is idle.
Tasks outstandingWork(const Stream& stream);

/// Queues one task in all of the streams, which must belong to one context.
TaskPtr enqueue(const std::vector<StreamPtr>& streams, Work&& work);

/// Waits for the tasks as cuStreamSynchronize does. Then fails the call if the context has a sticky
/// error, or else trims the device's pools.
void synchronize(const ContextPtr& context, const Tasks& tasks);

}  // namespace emulator
