#pragma once

#include "communicator.h"

namespace emulator::nccl {

/// The calls that one OS thread has made since its outermost ncclGroupStart. None has taken effect
/// yet. A call outside a group is a group of one. end(), add() and addInit() need the process-wide
/// lock.
class Group {
 public:
  static Group& ofThisThread();

  /// Runs when the thread ends. Reports a group that is still open, and a job that was never
  /// retired (see Communicator::jobThread).
  ~Group();

  void start() { ++depth_; }

  /// Ends one level of nesting. At the outermost level it executes the calls, unless one of them
  /// was refused.
  ncclResult_t end(Lock& lock, const char* call);

  /// Makes the outermost end() drop the calls and return `error`.
  void recordError(ncclResult_t error);

  void add(const std::shared_ptr<Communicator>& communicator, const Operation& operation);
  void add(const std::shared_ptr<Communicator>& communicator, std::unique_ptr<Job> job);

  /// Adds the init of a new communicator, which is closed and `*result` cleared if the group fails.
  void addInit(const std::shared_ptr<Communicator>& communicator, ncclComm_t* result);

  /// The calls on one communicator.
  struct Part {
    std::shared_ptr<Communicator> communicator;
    std::vector<Operation> operations{};
    std::vector<std::unique_ptr<Job>> jobs{};
    ncclComm_t* initResult = nullptr;
  };

 private:
  Part& partOf(const std::shared_ptr<Communicator>& communicator);

  int depth_ = 0;
  ncclResult_t error_ = ncclSuccess;
  std::vector<Part> parts_;
};

}  // namespace emulator::nccl
