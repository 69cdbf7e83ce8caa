// One rank of a communicator.
//
// A rank's launches run one at a time, in issue order, as in NCCL. The stream's thread only starts
// a launch and sleeps until it is over. The rank's own service thread, woken by its bell, moves the
// data, and demands the queued launches that peers are waiting for.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "channel.h"

namespace emulator::nccl {

using Lock = std::unique_lock<std::mutex>;

class Communicator;

/// Host work of a call, which a blocking communicator waits for and a non-blocking one polls.
class Job {
 public:
  virtual ~Job() = default;

  /// Goes as far as it can without waiting. True once only complete() is left. May refuse.
  virtual bool advance(Communicator& communicator) = 0;

  /// The effects that the caller can see, which come as late as the rules allow.
  virtual void complete(Communicator&) {}
};

/// Every member needs the process's lock.
class Communicator {
 public:
  /// Makes a rank with a handle and a service thread. It lives until close().
  static std::shared_ptr<Communicator> open(std::unique_ptr<Segment> segment,
                                            extension::Place place, int rank, int ranks,
                                            bool blocking);

  /// Releases every launch, drops the handle and ends the service thread. Unlocks for a while.
  void close(Lock& lock);

  /// Queues operations on their streams, as one launch.
  void launch(const std::vector<Operation>& operations);

  /// Demands every launch. True if there is none left.
  bool flush();

  void addJob(std::unique_ptr<Job> job);
  bool inProgress() const { return !jobs_.empty(); }

  /// What ncclCommGetAsyncError gives. The first poll after a job is added never completes it.
  ncclResult_t poll();

  /// Blocks until the jobs are complete or the communicator has failed.
  ncclResult_t await(Lock& lock, const char* call);

  /// The error that has ended the communicator, on this rank or on any other.
  ncclResult_t error();

  /// Ends the communicator on this rank alone. `fault` is reported unless it is empty.
  void fail(ncclResult_t error, const std::string& fault);

  Segment& segment() const { return *segment_; }
  Member& member(int index) const { return segment_->shared().members[index]; }
  ncclComm_t handle() const { return handle_; }
  bool closed() const { return closed_; }
  const std::vector<Channel>& channels() const { return channels_; }
  Launch* runningLaunch() const;

  const extension::Place place;
  const int rank;
  const int ranks;
  const bool blocking;

  /// The thread that is inside a call or a group on this communicator, if any.
  std::thread::id user;
  bool finalized = false;

  /// The thread whose storage holds the job of its last non-blocking call, if any. Before 2.27,
  /// NCCL keeps that job in a thread-local variable, and points to it until the job is retired: by
  /// the next call on this communicator other than a poll, or from 2.26 by a poll too.
  std::thread::id jobThread;

 private:
  Communicator(std::unique_ptr<Segment> segment, extension::Place place, int rank, int ranks,
               bool blocking);

  void serve();
  void moveData();
  void advanceJobs();
  void completeJobs();
  void run(Launch& launch, extension::Execution& execution, Lock& lock);
  void releaseFirstLaunch();
  bool hasDeadPeer();
  Channel& channelOf(const Transfer& transfer);

  std::unique_ptr<Segment> segment_;
  ncclComm_t handle_ = nullptr;
  std::thread service_;
  bool closed_ = false;
  ncclResult_t error_ = ncclSuccess;

  std::vector<Channel> channels_;
  std::deque<std::shared_ptr<Launch>> launches_;

  std::vector<std::unique_ptr<Job>> jobs_;
  size_t jobsReady_ = 0;
  bool polled_ = false;
  std::condition_variable jobsChanged_;
};

}  // namespace emulator::nccl
