#include "communicator.h"

#include <algorithm>
#include <utility>

#include "deadlock.h"
#include "process.h"
#include "settings.h"

namespace emulator::nccl {
namespace {

constexpr std::chrono::milliseconds kCancellationCheck{50};

}  // namespace

Communicator::Communicator(std::unique_ptr<Segment> segment, extension::Place place, int rank,
                           int ranks, bool blocking)
    : place(place), rank(rank), ranks(ranks), blocking(blocking), segment_(std::move(segment)) {
  channels_.reserve(kTrafficKinds * ranks * 2);
  for (Traffic traffic : {kPointToPoint, kCollective}) {
    for (int peer = 0; peer < ranks; ++peer) {
      for (bool sends : {false, true})
        channels_.emplace_back(*segment_, traffic, rank, peer, sends);
    }
  }
}

Channel& Communicator::channelOf(const Transfer& transfer) {
  return channels_[(transfer.traffic() * ranks + transfer.peer) * 2 + transfer.sends()];
}

std::shared_ptr<Communicator> Communicator::open(std::unique_ptr<Segment> segment,
                                                 extension::Place place, int rank, int ranks,
                                                 bool blocking) {
  std::shared_ptr<Communicator> communicator(
      new Communicator(std::move(segment), place, rank, ranks, blocking));
  communicator->service_ = std::thread(&Communicator::serve, communicator.get());
  communicator->handle_ = process().communicators.add(communicator);
  return communicator;
}

void Communicator::close(Lock& lock) {
  if (closed_) return;
  closed_ = true;
  member(rank).left = true;
  fail(ncclInvalidUsage, "");
  process().communicators.remove(handle_);
  segment_->wake(rank);
  lock.unlock();
  service_.join();
  lock.lock();
}

void Communicator::serve() {
  for (;;) {
    uint32_t seen = member(rank).wakeups;
    {
      Lock lock(process().mutex);
      if (closed_) return;
      if (error() == ncclSuccess) {
        moveData();
        advanceJobs();
        detectDeadlocks();
      }
    }
    segment_->awaitWakeup(rank, seen);
  }
}

void Communicator::moveData() {
  if (launches_.empty()) return;
  std::vector<bool> progressed(ranks);
  for (Channel& channel : channels_) {
    // Two steps are enough to start a transfer and move a chunk. Stopping there releases the lock
    // often, so that ncclCommAbort can get it.
    for (int step = 0; step < 2 && channel.advance(); ++step)
      progressed[channel.peer()] = progressed[rank] = true;
    if (Launch* awaited = channel.awaitedLaunch()) extension::demand(awaited->task);
  }
  if (!progressed[rank]) return;
  launches_.front()->execution->noteProgress();
  if (launches_.front()->transfersLeft == 0) releaseFirstLaunch();
  for (int peer = 0; peer < ranks; ++peer) {
    if (progressed[peer]) segment_->wake(peer);
  }
}

void Communicator::launch(const std::vector<Operation>& operations) {
  if (error() != ncclSuccess) return;
  auto launch = std::make_shared<Launch>(operations, rank, ranks);
  std::vector<CUstream> streams;
  for (const Operation& operation : operations) {
    if (std::count(streams.begin(), streams.end(), operation.stream) == 0)
      streams.push_back(operation.stream);
  }
  // close() finishes every launch, and these functions use `this` only for an unfinished launch, so
  // capturing it is safe.
  extension::Work work;
  work.name = launch->name;
  work.waitsOnPeers = true;
  if (!launches_.empty()) work.after = {launches_.back()->task};
  work.run = [this, launch](extension::Execution& execution) {
    Lock lock(process().mutex);
    if (launch->state != Launch::kFinished) run(*launch, execution, lock);
  };
  work.skipped = [this, launch] {
    Lock lock(process().mutex);
    if (launch->state != Launch::kFinished) fail(ncclUnhandledCudaError, "");
  };
  if (extension::enqueue(operations.front().context, streams, std::move(work), &launch->task) !=
      CUDA_SUCCESS) {
    return fail(ncclUnhandledCudaError, "");
  }
  for (const Transfer& transfer : launch->plan()) channelOf(transfer).push(transfer);
  launches_.push_back(std::move(launch));
  segment_->wake(rank);
}

void Communicator::run(Launch& launch, extension::Execution& execution, Lock& lock) {
  if (!launch.resolve(execution)) return fail(ncclUnhandledCudaError, "");
  launch.execution = &execution;
  launch.state = Launch::kRunning;
  segment_->wake(rank);
  auto finished = [&] { return launch.state == Launch::kFinished; };
  while (!launch.ended.wait_for(lock, kCancellationCheck, finished)) {
    if (execution.cancelled()) fail(ncclUnhandledCudaError, "");
  }
}

void Communicator::releaseFirstLaunch() {
  launches_.front()->state = Launch::kFinished;
  launches_.front()->ended.notify_all();
  launches_.pop_front();
}

Launch* Communicator::runningLaunch() const {
  bool running = !launches_.empty() && launches_.front()->state == Launch::kRunning;
  return running ? launches_.front().get() : nullptr;
}

bool Communicator::flush() {
  if (!launches_.empty()) extension::demand(launches_.back()->task);
  return launches_.empty();
}

void Communicator::addJob(std::unique_ptr<Job> job) {
  if (error() != ncclSuccess) return;
  jobs_.push_back(std::move(job));
  polled_ = false;
  advanceJobs();
}

void Communicator::advanceJobs() {
  try {
    while (jobsReady_ < jobs_.size() && jobs_[jobsReady_]->advance(*this)) {
      if (++jobsReady_ == jobs_.size()) jobsChanged_.notify_all();
    }
  } catch (const library::Refusal& refusal) {
    fail(static_cast<ncclResult_t>(refusal.status), text("NCCL rank ", rank, ": ", refusal.reason));
  }
}

void Communicator::completeJobs() {
  jobsReady_ = 0;
  for (const auto& job : std::exchange(jobs_, {})) job->complete(*this);
}

ncclResult_t Communicator::poll() {
  bool polledBefore = std::exchange(polled_, true);
  if (error() == ncclSuccess && !blocking && polledBefore && jobsReady_ == jobs_.size())
    completeJobs();
  if (error_ == ncclSuccess && !inProgress() && emulatedVersion() >= 22600) jobThread = {};
  if (error_ == ncclSuccess && deadPeersGiveErrors() && hasDeadPeer()) return ncclRemoteError;
  return error_ == ncclSuccess && inProgress() && !blocking ? ncclInProgress : error_;
}

/// As over a real network, finding a dead peer ends no launch: they keep waiting until
/// ncclCommAbort.
bool Communicator::hasDeadPeer() {
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer != rank && member(peer).joined && !segment_->isAlive(peer) &&
        !member(peer).finalized) {
      process().lastError = text("rank ", peer, " has died or aborted");
      return true;
    }
  }
  return false;
}

ncclResult_t Communicator::await(Lock& lock, const char* call) {
  auto settled = [&] { return error() != ncclSuccess || jobsReady_ == jobs_.size(); };
  while (!settled()) {
    uint32_t seen = member(rank).wakeups;
    if (!jobsChanged_.wait_for(lock, extension::deadlockTimeout(), settled) &&
        seen == member(rank).wakeups) {
      fail(ncclSystemError, text(call, ": deadlock: rank ", rank, " of ", ranks,
                                 " waits for a peer that does not come"));
    }
  }
  completeJobs();
  return error_;
}

ncclResult_t Communicator::error() {
  const SegmentData& shared = segment_->shared();
  if (error_ == ncclSuccess && shared.fault != ncclSuccess) {
    bool first = process().reportedFaults.insert(segment_->id().nonce).second;
    fail(shared.fault, first ? text("NCCL: ", shared.faultText) : "");
  }
  return error_;
}

void Communicator::fail(ncclResult_t error, const std::string& fault) {
  process().report(fault);
  if (error_ == ncclSuccess) error_ = error;
  for (Channel& channel : channels_) channel.clear();
  while (!launches_.empty()) releaseFirstLaunch();
  jobs_.clear();
  jobsReady_ = 0;
  jobsChanged_.notify_all();
}

}  // namespace emulator::nccl
