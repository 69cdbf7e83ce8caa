// Runs queued work as late as possible: only once it is demanded, and then the newest first, so
// that work that lacks a dependency overtakes what it should have waited for.
#pragma once

#include <chrono>

#include "context.h"

namespace emulator {

using extension::Task;
using extension::Ticket;
using extension::Work;
using Tickets = std::vector<Ticket>;

struct extension::Task {
  uint64_t number = 0;  // in the order of queueing
  uint64_t lane = 0;    // the tasks of a lane run one after another
  ContextPtr context;
  std::string name;
  Work work;

  bool demanded = false;
  bool running = false;
  bool finished = false;
  uint64_t queuedBeforeFinish = 0;  // the highest task number at that moment
  std::chrono::steady_clock::time_point finishTime;

  // Dropped once the task has finished.
  Tickets predecessors;
  Tickets successors;
  size_t unfinishedPredecessors = 0;
  std::map<uint64_t, Ticket> latestAncestorInLane;
};

/// Queues work behind `work.after`. An empty `work.run` makes a marker.
Ticket schedule(const ContextPtr& context, uint64_t lane, Work&& work);

void demandAll(Tickets tasks);

bool allFinished(const Tickets& tasks);

/// Whether `earlier` is sure to have finished when `later`, which has not, starts. That it happened
/// to finish after `later` was queued does not count.
bool ordered(const Task& earlier, const Task& later);

/// Demands the tasks and waits for them, without the lock. If nothing moves for the deadlock
/// timeout, it fails the call and the contexts of the work that is stuck.
void await(const Tickets& tasks);

/// The wait of a call that may synchronize on hardware.
void awaitPeerWork();

Tickets unfinishedTasks(const Context& context);

void noteProgress();

/// Answers the queries of one stream or event. The first query leaves the work alone, and the next
/// starts what the first asked about.
class Poll {
 public:
  bool finished(Tickets tasks);

 private:
  Tickets asked_;
};

}  // namespace emulator
