#pragma once

#include "communicator.h"

namespace emulator::nccl {

/// The calls of one OS thread since its outermost ncclGroupStart, none of which has had an effect
/// yet. A call outside a group is a group of one. end() and the adding of calls need the process's
/// lock.
class Group {
 public:
  static Group& ofThisThread();

  /// Reports a group that its thread left open, and a job that it left unretired.
  ~Group();

  void start() { ++depth_; }

  /// At the outermost level, carries out the calls, unless one of them was refused.
  ncclResult_t end(Lock& lock, const char* call);

  /// Makes the outermost end() drop the calls and return `error`.
  void spoil(ncclResult_t error);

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
