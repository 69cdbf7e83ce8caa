// Runs queued work as late as possible: only once it is demanded, and then the newest task first.
// So work that lacks a dependency overtakes the work that it should have waited for, and the bug
// shows.
#pragma once

#include <chrono>

#include "driver/context.h"

namespace emulator {

using extension::Task;
using extension::TaskPtr;
using extension::Work;
using Tasks = std::vector<TaskPtr>;

struct extension::Task {
  uint64_t number = 0;    // counts up in the order of queueing
  uint64_t streamId = 0;  // tasks with the same stream id run in order
  ContextPtr context;
  std::string name;
  Work work;

  bool demanded = false;
  bool running = false;
  bool finished = false;
  uint64_t queuedBeforeFinish = 0;  // the highest task number when this task finished
  std::chrono::steady_clock::time_point finishTime;

  // The dependency graph. These fields are cleared when the task finishes.
  Tasks predecessors;
  Tasks successors;
  size_t unfinishedPredecessors = 0;
  /// For each stream id, the latest task that this one depends on, directly or indirectly.
  std::map<uint64_t, TaskPtr> latestAncestorInStream;
};

/// Queues work to run after the tasks in `work.after`. With an empty `work.run`, the task only
/// marks a point in its stream.
TaskPtr schedule(const ContextPtr& context, uint64_t streamId, Work&& work);

void demandAll(Tasks tasks);

bool allFinished(const Tasks& tasks);

/// Whether `earlier` is guaranteed to finish before the unfinished task `later` starts: `later`
/// depends on it, or was queued after it had finished. It does not count if `earlier` merely
/// happened to finish first.
bool ordered(const Task& earlier, const Task& later);

/// Demands the tasks and waits for them, releasing the lock meanwhile. If no work makes progress
/// within the deadlock timeout, it fails the call, and gives the contexts of the stuck work a
/// sticky error.
void await(const Tasks& tasks);

/// Waits for all queued work with `waitsOnPeers`. Every call that may synchronize on hardware does
/// this.
void awaitPeerWork();

Tasks unfinishedTasks(const Context& context);

void noteProgress();

/// Answers cuStreamQuery or cuEventQuery for one stream or event. A query does not start the work
/// that it asks about, but the next query does. So a single query runs nothing, and a polling loop
/// ends.
class Poll {
 public:
  bool finished(Tasks tasks);

 private:
  Tasks asked_;
};

}  // namespace emulator
