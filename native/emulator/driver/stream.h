// Streams and events: which earlier work new work must wait for.
#pragma once

#include "scheduler.h"

namespace emulator {

struct Stream {
  static constexpr const char* kNoun = "stream";

  CUstream handle = nullptr;  // null for the streams that a context makes for itself
  ContextPtr context;
  uint64_t lane = newHandle();
  bool blocking = true;  // ordered against the NULL stream
  bool destroyed = false;
  bool capturing = false;
  Ticket last;
  Poll poll;
  uint64_t queued = 0;
  Ticket checkpoint;
};

using StreamPtr = std::shared_ptr<Stream>;

struct Event {
  static constexpr const char* kNoun = "event";

  CUevent handle = nullptr;
  ContextPtr context;
  bool timed = true;
  Ticket record;
  Poll poll;
};

/// The stream of a handle, where the default streams are those of `context`. Null if it is stale.
StreamPtr findStream(CUstream handle, const ContextPtr& context);

/// The stream of a call's argument. Both its context and the current one must be healthy.
StreamPtr streamArgument(CUstream handle);

void addStream(const StreamPtr& stream, const ContextPtr& context);

/// The work that must finish before the stream is idle.
Tickets outstandingWork(const Stream& stream);

/// Queues one task in all of the streams, which share a context.
Ticket enqueue(const std::vector<StreamPtr>& streams, Work&& work);

/// Waits as a synchronizing call does, and then fails it if the context has failed.
void synchronize(const ContextPtr& context, const Tickets& tasks);

}  // namespace emulator
