// One rank of a communicator.
//
// A rank's launches run one at a time, in the order of issue, as in NCCL. The driver thread that
// runs a launch only marks it as running, and sleeps until it has finished. Each rank has a service
// thread, which Segment::wake() wakes. That thread moves the data, and demands the queued launches
// that peers are waiting for.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "channel.h"

namespace emulator::nccl {

using Lock = std::unique_lock<std::mutex>;

class Communicator;

/// The host-side work of an NCCL call. A blocking communicator waits for it within the call, and a
/// non-blocking one completes it in ncclCommGetAsyncError.
class Job {
 public:
  virtual ~Job() = default;

  /// Does as much as it can without waiting. Returns true once only complete() remains. May throw a
  /// Refusal.
  virtual bool advance(Communicator& communicator) = 0;

  /// Applies the effects that the caller can see. It is called as late as NCCL's documentation
  /// allows.
  virtual void complete(Communicator&) {}
};

/// Call every method with the process-wide lock held.
class Communicator {
 public:
  /// Creates a rank, with a handle and a service thread. The rank lives until close().
  static std::shared_ptr<Communicator> open(std::unique_ptr<Segment> segment,
                                            extension::Place place, int rank, int ranks,
                                            bool blocking);

  /// Ends every launch, removes the handle and joins the service thread. Releases the lock during
  /// the join.
  void close(Lock& lock);

  /// Queues operations on their streams, as one launch.
  void launch(const std::vector<Operation>& operations);

  /// Demands every queued launch. Returns true once all have finished.
  bool flush();

  void addJob(std::unique_ptr<Job> job);
  bool inProgress() const { return !jobs_.empty(); }

  /// The result of ncclCommGetAsyncError. The first poll after a job is added never completes that
  /// job.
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

  /// The thread that is inside a call or an open group on this communicator, if any.
  std::thread::id activeThread;
  bool finalized = false;

  /// The thread whose thread-local storage holds the job of the last non-blocking call, if any.
  /// Before 2.27, NCCL keeps that job in a thread-local variable, and the communicator points to it
  /// until the job is retired. The next call on the communicator retires it, but
  /// ncclCommGetAsyncError does so only from 2.26 on.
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
