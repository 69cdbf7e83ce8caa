#include "stream.h"

#include <algorithm>
#include <utility>

#include "driver/memory/pool.h"

namespace emulator {
namespace {

// After every 4,096 operations in a stream, those more than 4,096 behind its end are started.
// Otherwise a program that never synchronizes would fill the host's memory with queued work.
constexpr uint64_t kMaxBacklog = 4096;

void dropFinishedStreams(Context& context) {
  auto finished = [](const StreamPtr& stream) {
    return stream->destroyed && allFinished({stream->last});
  };
  auto& streams = context.streams;
  streams.erase(std::remove_if(streams.begin(), streams.end(), finished), streams.end());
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
  dropFinishedStreams(*context);
  stream->context = context;
  context->streams.push_back(stream);
}

Tasks outstandingWork(const Stream& stream) {
  Tasks tasks{stream.last};
  if (&stream == stream.context->nullStream.get()) {
    for (const StreamPtr& other : stream.context->streams) {
      if (other->blocking) tasks.push_back(other->last);
    }
  }
  return tasks;
}

TaskPtr enqueue(const std::vector<StreamPtr>& streams, Work&& work) {
  const ContextPtr& context = streams.front()->context;
  for (const StreamPtr& stream : streams) {
    if (stream->capturing)
      misuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "work on a capturing stream is not emulated");
    for (const TaskPtr& earlier : outstandingWork(*stream)) work.after.push_back(earlier);
    if (stream->blocking) work.after.push_back(context->nullStream->last);
  }
  TaskPtr task = schedule(context, streams.front()->streamId, std::move(work));
  for (const StreamPtr& stream : streams) {
    stream->last = task;
    if (++stream->queued % kMaxBacklog == 0)
      demandAll({std::exchange(stream->backlogMarker, task)});
  }
  return task;
}

void synchronize(const ContextPtr& context, const Tasks& tasks) {
  await(tasks);
  context->requireHealthy();
  trimPoolsToThresholds(context->device);
}

}  // namespace emulator
