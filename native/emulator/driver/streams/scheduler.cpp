#include "scheduler.h"

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <system_error>
#include <utility>

#include "execution.h"

namespace emulator {
namespace {

using Clock = std::chrono::steady_clock;

// Each device runs one task at a time. Tasks with `waitsOnPeers` do not count, and run alongside.
struct Scheduler {
  uint64_t lastNumber = 0;
  std::map<uint64_t, TaskPtr> unfinished;
  std::map<uint64_t, TaskPtr> unfinishedPeerWork;
  std::map<uint64_t, TaskPtr, std::greater<>> ready;
  std::set<int> busyDevices;
  int idleWorkers = 0;
  Clock::time_point lastProgress;
  std::condition_variable_any workReady;
  std::condition_variable_any taskFinished;

  TaskPtr nextTask() const {
    for (const auto& [number, task] : ready) {
      if (task->work.waitsOnPeers || busyDevices.count(task->context->device) == 0) return task;
    }
    return nullptr;
  }

  // Wakes or starts one worker if a task is ready. One is enough, because a worker calls this again
  // when it takes a task.
  void wakeWorker() {
    if (!nextTask()) return;
    if (idleWorkers > 0) return workReady.notify_one();
    try {
      std::thread([this] { serve(); }).detach();
      ++idleWorkers;
    } catch (const std::system_error& error) {
      report(text("the emulator cannot start a thread: ", error.what()));
    }
  }

  [[noreturn]] void serve() {
    Lock lock(global<DriverLock>());
    for (;;) {
      TaskPtr task;
      workReady.wait(global<DriverLock>(), [&] { return (task = nextTask()) != nullptr; });
      --idleWorkers;
      run(task);
      ++idleWorkers;
    }
  }

  void run(const TaskPtr& task) {
    bool takesDevice = !task->work.waitsOnPeers;
    ready.erase(task->number);
    task->running = true;
    if (takesDevice) busyDevices.insert(task->context->device);
    wakeWorker();
    execute(task);
    if (takesDevice) busyDevices.erase(task->context->device);
    finish(*task);
  }

  void finish(Task& task) {
    task.running = false;
    task.finished = true;
    task.queuedBeforeFinish = lastNumber;
    task.finishTime = lastProgress = Clock::now();
    for (const TaskPtr& next : std::exchange(task.successors, {})) {
      if (--next->unfinishedPredecessors == 0 && next->demanded) ready[next->number] = next;
    }
    task.predecessors = {};
    task.latestAncestorInStream.clear();
    unfinished.erase(task.number);
    unfinishedPeerWork.erase(task.number);
    taskFinished.notify_all();
  }

  [[noreturn]] void declareDeadlock(const Tasks& awaited) {
    std::string stuck;
    for (const auto& entry : unfinishedPeerWork) {
      const TaskPtr& task = entry.second;
      auto needsIt = [&](const TaskPtr& other) {
        return other == task || (other && ordered(*task, *other));
      };
      if (!task->running || std::none_of(awaited.begin(), awaited.end(), needsIt)) continue;
      stuck += text(stuck.empty() ? "" : ", ", task->name, " (device ", task->context->device, ")");
      task->context->fail(CUDA_ERROR_LAUNCH_TIMEOUT);
    }
    misuse(
        CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock: nothing has moved for ",
        machine().deadlockTimeout.count() / 1000,
        " s (CUDA_EMULATOR_TIMEOUT), and this call waits for work that waits for a peer: ", stuck);
  }
};

void noteAncestor(Task& task, const TaskPtr& ancestor) {
  if (ancestor->finished) return;
  TaskPtr& latest = task.latestAncestorInStream[ancestor->streamId];
  if (!latest || latest->number < ancestor->number) latest = ancestor;
}

}  // namespace

TaskPtr schedule(const ContextPtr& context, uint64_t streamId, Work&& work) {
  Scheduler& scheduler = global<Scheduler>();
  auto task = std::make_shared<Task>();
  task->number = ++scheduler.lastNumber;
  task->streamId = streamId;
  task->context = context;
  task->name = work.name;
  for (const TaskPtr& earlier : std::exchange(work.after, {})) {
    if (!earlier || earlier->finished) continue;
    task->predecessors.push_back(earlier);
    earlier->successors.push_back(task);
    noteAncestor(*task, earlier);
    for (const auto& entry : earlier->latestAncestorInStream) noteAncestor(*task, entry.second);
  }
  task->unfinishedPredecessors = task->predecessors.size();
  task->work = std::move(work);
  scheduler.unfinished[task->number] = task;
  if (task->work.waitsOnPeers) scheduler.unfinishedPeerWork[task->number] = task;
  return task;
}

void demandAll(Tasks tasks) {
  Scheduler& scheduler = global<Scheduler>();
  while (!tasks.empty()) {
    TaskPtr task = std::move(tasks.back());
    tasks.pop_back();
    if (!task || task->demanded) continue;
    task->demanded = true;
    if (task->unfinishedPredecessors == 0) scheduler.ready[task->number] = task;
    tasks.insert(tasks.end(), task->predecessors.begin(), task->predecessors.end());
  }
  scheduler.wakeWorker();
}

bool allFinished(const Tasks& tasks) {
  // Search from the back, because the last task usually finishes last.
  return std::all_of(tasks.rbegin(), tasks.rend(),
                     [](const TaskPtr& task) { return !task || task->finished; });
}

bool ordered(const Task& earlier, const Task& later) {
  if (earlier.finished && earlier.queuedBeforeFinish < later.number) return true;
  auto latest = later.latestAncestorInStream.find(earlier.streamId);
  return latest != later.latestAncestorInStream.end() && latest->second->number >= earlier.number;
}

void await(const Tasks& tasks) {
  Scheduler& scheduler = global<Scheduler>();
  extension::countHostWait();
  demandAll(tasks);
  Clock::time_point quietSince = Clock::now();
  while (!allFinished(tasks)) {
    quietSince =
        scheduler.busyDevices.empty() ? std::max(quietSince, scheduler.lastProgress) : Clock::now();
    Clock::time_point deadline = quietSince + machine().deadlockTimeout;
    if (Clock::now() >= deadline) scheduler.declareDeadlock(tasks);
    scheduler.taskFinished.wait_until(global<DriverLock>(), deadline);
  }
}

void awaitPeerWork() {
  Tasks tasks;
  for (const auto& entry : global<Scheduler>().unfinishedPeerWork) tasks.push_back(entry.second);
  if (!tasks.empty()) await(tasks);
}

Tasks unfinishedTasks(const Context& context) {
  Tasks tasks;
  for (const auto& [number, task] : global<Scheduler>().unfinished) {
    if (task->context.get() == &context) tasks.push_back(task);
  }
  return tasks;
}

void noteProgress() { global<Scheduler>().lastProgress = Clock::now(); }

bool Poll::finished(Tasks tasks) {
  demandAll(std::exchange(asked_, std::move(tasks)));
  return allFinished(asked_);
}

}  // namespace emulator
