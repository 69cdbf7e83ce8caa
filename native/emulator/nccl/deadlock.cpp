#include "deadlock.h"

#include <algorithm>

#include "process.h"

namespace emulator::nccl {
namespace {

bool addWaiters(Launch& launch, const std::vector<uint64_t>& waiters) {
  size_t before = launch.waiters.size();
  for (uint64_t waiter : waiters) {
    if (std::count(launch.waiters.begin(), launch.waiters.end(), waiter) == 0)
      launch.waiters.push_back(waiter);
  }
  return launch.waiters.size() > before;
}

/// `waiters` cannot finish until `queued` starts. Adds them to each running launch that `queued`
/// depends on.
void propagateWaiters(const Communicator& owner, const Launch& queued,
                      const std::vector<uint64_t>& waiters) {
  for (const auto& [handle, other] : process().communicators.live()) {
    Launch* running = other->runningLaunch();
    if (running == nullptr || !extension::dependsOn(queued.task, running->task)) continue;
    if (std::count(waiters.begin(), waiters.end(), running->id) != 0) {
      const char* advice = other.get() == &owner
                               ? "Issue calls in the same order on every rank, and group those "
                                 "that depend on each other"
                               : "Use communicators in the same order on every rank";
      std::string fault = text("deadlock: ", running->name, " waits for ranks that wait for ",
                               queued.name, ", which is queued behind it. ", advice);
      other->segment().raiseFault(ncclInvalidUsage, fault);
      owner.segment().raiseFault(ncclInvalidUsage, fault);
    } else if (addWaiters(*running, waiters)) {
      other->segment().wake(other->rank);
    }
  }
}

}  // namespace

void detectDeadlocks() {
  for (const auto& [handle, communicator] : process().communicators.live()) {
    for (const Channel& channel : communicator->channels()) {
      if (const Launch* awaited = channel.awaitedLaunch())
        propagateWaiters(*communicator, *awaited, channel.peerWaiters());
    }
  }
}

}  // namespace emulator::nccl
