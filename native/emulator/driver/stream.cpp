#include "stream.h"

#include <algorithm>
#include <utility>

#include "pool.h"

namespace emulator {
namespace {

// Work this far behind the end of its stream starts unasked, or a program that never waits would
// fill the host's memory.
constexpr uint64_t kLongestBacklog = 4096;

void forgetSpentStreams(Context& context) {
  auto spent = [](const StreamPtr& stream) {
    return stream->destroyed && allFinished({stream->last});
  };
  auto& streams = context.streams;
  streams.erase(std::remove_if(streams.begin(), streams.end(), spent), streams.end());
}

}  // namespace

StreamPtr findStream(CUstream handle, const ContextPtr& context) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return context->nullStream;
  if (handle != CU_STREAM_PER_THREAD) return live<Stream>().find(handle);
  StreamPtr& stream = context->threadStreams[std::this_thread::get_id()];
  if (!stream) addStream(stream = std::make_shared<Stream>(), context);
  return stream;
}

StreamPtr streamArgument(CUstream handle) {
  StreamPtr stream = findStream(handle, currentContext());
  if (!stream) stream = live<Stream>().get(handle);
  stream->context->requireHealthy();
  return stream;
}

void addStream(const StreamPtr& stream, const ContextPtr& context) {
  forgetSpentStreams(*context);
  stream->context = context;
  context->streams.push_back(stream);
}

Tickets outstandingWork(const Stream& stream) {
  Tickets tasks{stream.last};
  if (&stream == stream.context->nullStream.get()) {
    for (const StreamPtr& other : stream.context->streams) {
      if (other->blocking) tasks.push_back(other->last);
    }
  }
  return tasks;
}

Ticket enqueue(const std::vector<StreamPtr>& streams, Work&& work) {
  const ContextPtr& context = streams.front()->context;
  for (const StreamPtr& stream : streams) {
    if (stream->capturing)
      misuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "work on a capturing stream is not emulated");
    for (const Ticket& earlier : outstandingWork(*stream)) work.after.push_back(earlier);
    if (stream->blocking) work.after.push_back(context->nullStream->last);
  }
  Ticket task = schedule(context, streams.front()->lane, std::move(work));
  for (const StreamPtr& stream : streams) {
    stream->last = task;
    if (++stream->queued % kLongestBacklog == 0)
      demandAll({std::exchange(stream->checkpoint, task)});
  }
  return task;
}

void synchronize(const ContextPtr& context, const Tickets& tasks) {
  await(tasks);
  context->requireHealthy();
  trimPoolsToThresholds(context->device);
}

}  // namespace emulator
