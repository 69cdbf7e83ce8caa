#include "group.h"

#include <utility>

#include "jobs.h"
#include "process.h"
#include "settings.h"

namespace emulator::nccl {
namespace {

using library::refuse;
using Parts = std::vector<Group::Part>;
using Launches = std::vector<std::pair<std::shared_ptr<Communicator>, std::vector<Operation>>>;

/// Queues a group's launches. All of the group's communicators share one list of launches, so the
/// launches reach their streams in the group's order, whichever communicator is polled first.
class LaunchJob : public Job {
 public:
  explicit LaunchJob(std::shared_ptr<Launches> launches) : launches_(std::move(launches)) {}

  bool advance(Communicator&) override { return true; }

  void complete(Communicator&) override {
    for (const auto& [communicator, operations] : std::exchange(*launches_, {}))
      communicator->launch(operations);
  }

 private:
  std::shared_ptr<Launches> launches_;
};

/// The communicator whose `jobThread` is this thread, if any.
Communicator* withJobOfThisThread() {
  for (const auto& [handle, communicator] : process().communicators.live()) {
    if (communicator->jobThread == std::this_thread::get_id()) return communicator.get();
  }
  return nullptr;
}

void check(const Parts& parts) {
  if (!parts.empty() && withJobOfThisThread() != nullptr) {
    refuse(ncclInvalidUsage, "this thread's last job, on another communicator, was never retired. ",
           "Before NCCL 2.27, this call overwrites it");
  }
  bool communicates = false;
  bool initialises = false;
  for (const Group::Part& part : parts) {
    Communicator& communicator = *part.communicator;
    if (communicator.closed())
      refuse(ncclInvalidArgument, "use after destroy of a communicator in the group");
    if (communicator.blocking != parts.front().communicator->blocking)
      refuse(ncclInvalidArgument, "the group mixes blocking and non-blocking communicators");
    if (!part.operations.empty() && !part.jobs.empty())
      refuse(ncclInvalidUsage,
             "the group both uses a communicator and creates, splits or finalizes it");
    communicates |= !part.operations.empty();
    initialises |= part.initResult != nullptr;
    checkTogether(part.operations, communicator.rank);
  }
  if (communicates && initialises)
    refuse(ncclInvalidUsage, "the group mixes init with communication");
}

ncclResult_t executeGroup(Parts& parts, Lock& lock, const char* call) {
  auto launches = std::make_shared<Launches>();
  for (Group::Part& part : parts) {
    if (!part.operations.empty()) {
      launches->emplace_back(part.communicator, std::move(part.operations));
      part.jobs.push_back(std::make_unique<LaunchJob>(launches));
    }
    for (auto& job : part.jobs) part.communicator->addJob(std::move(job));
    if (!part.communicator->blocking && emulatedVersion() < 22700)
      part.communicator->jobThread = std::this_thread::get_id();
  }
  ncclResult_t result = ncclSuccess;
  for (const Group::Part& part : parts) {
    ncclResult_t state =
        part.communicator->blocking ? part.communicator->await(lock, call) : ncclInProgress;
    if (result == ncclSuccess) result = state;
  }
  return result;
}

}  // namespace

Group& Group::ofThisThread() {
  thread_local Group group;
  return group;
}

Group::~Group() {
  Lock lock(process().mutex);
  while (Communicator* communicator = withJobOfThisThread()) {
    communicator->jobThread = {};
    process().report(text("NCCL: use after free: a thread ended before its job on rank ",
                          communicator->rank, " was retired. Before NCCL 2.27, the next ",
                          "call on that communicator writes to the thread's storage"));
  }
  if (depth_ == 0) return;
  process().report("NCCL: a thread ended inside a group, with no ncclGroupEnd");
  for (const Part& part : parts_) part.communicator->activeThread = {};
}

ncclResult_t Group::end(Lock& lock, const char* call) {
  if (depth_ == 0) refuse(ncclInvalidUsage, "this thread has no open group");
  if (--depth_ > 0) return ncclSuccess;
  Parts parts = std::exchange(parts_, {});
  ncclResult_t result = std::exchange(error_, ncclSuccess);
  try {
    if (result == ncclSuccess) {
      check(parts);
      result = executeGroup(parts, lock, call);
    }
  } catch (const library::Refusal& refusal) {
    result = static_cast<ncclResult_t>(refusal.status);
    process().report(text(call, ": ", refusal.reason));
    if (result == ncclInvalidUsage) {
      for (const Part& part : parts) part.communicator->fail(result, "");
    }
  }
  for (const Part& part : parts) {
    part.communicator->activeThread = {};
    if (part.initResult != nullptr && result != ncclSuccess && result != ncclInProgress) {
      *part.initResult = nullptr;
      part.communicator->close(lock);
    }
  }
  return result;
}

void Group::recordError(ncclResult_t error) {
  if (depth_ > 0 && error_ == ncclSuccess) error_ = error;
}

Group::Part& Group::partOf(const std::shared_ptr<Communicator>& communicator) {
  for (Part& part : parts_) {
    if (part.communicator == communicator) return part;
  }
  communicator->activeThread = std::this_thread::get_id();
  return parts_.emplace_back(Part{communicator});
}

void Group::add(const std::shared_ptr<Communicator>& communicator, const Operation& operation) {
  partOf(communicator).operations.push_back(operation);
}

void Group::add(const std::shared_ptr<Communicator>& communicator, std::unique_ptr<Job> job) {
  partOf(communicator).jobs.push_back(std::move(job));
}

void Group::addInit(const std::shared_ptr<Communicator>& communicator, ncclComm_t* result) {
  add(communicator, joinJob());
  partOf(communicator).initResult = result;
  *result = communicator->handle();
}

}  // namespace emulator::nccl
