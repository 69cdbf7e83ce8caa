#include "jobs.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "process.h"
#include "settings.h"

namespace emulator::nccl {
namespace {

template <typename Test>
bool everyMember(const Communicator& communicator, Test test) {
  const Member* members = communicator.segment().shared().members;
  return std::all_of(members, members + communicator.ranks, test);
}

void claimRank(const Segment& segment, int rank, int ranks, int device) {
  SegmentData& shared = segment.shared();
  if (segment.everyoneJoined())
    library::refuse(ncclSystemError, "the id is stale: it has been used");
  if (int agreed = 0; !shared.ranks.compare_exchange_strong(agreed, ranks) && agreed != ranks) {
    return segment.raiseFault(ncclInvalidUsage, text("mismatched rank counts: rank ", rank,
                                                     " says ", ranks, ", another ", agreed));
  }
  Member& member = shared.members[rank];
  if (member.claimed.exchange(true))
    return segment.raiseFault(ncclInvalidUsage, text("two ranks both claim to be rank ", rank));
  segment.markAlive(rank);
  member.host = hostHash();
  member.process = getpid();
  member.device = device;
  member.joined = true;
  if (segment.everyoneJoined()) segment.wakeAll();
}

class JoinJob : public Job {
 public:
  bool advance(Communicator& self) override {
    if (!std::exchange(claimed_, true))
      claimRank(self.segment(), self.rank, self.ranks, self.place.device);
    if (self.segment().shared().faultClaimed || !self.segment().everyoneJoined()) return false;
    process().dropJoinedSegments();
    if (ranksMayShareAGpu()) return true;
    for (int second = 1; second < self.ranks; ++second) {
      for (int first = 0; first < second; ++first) {
        const Member &one = self.member(first), &other = self.member(second);
        if (one.host != other.host || one.device != other.device) continue;
        self.segment().raiseFault(ncclInvalidUsage,
                                  text("duplicate GPU: ranks ", first, " and ", second,
                                       " both have a context of device ", one.device, " current"));
        return false;
      }
    }
    return true;
  }

 private:
  bool claimed_ = false;
};

class SplitJob : public Job {
 public:
  SplitJob(int color, int key, bool blocking, ncclComm_t* child)
      : color_(color), key_(key), blocking_(blocking), child_(child), offered_(Segment::create()) {}

  bool advance(Communicator& parent) override {
    if (steps_ == 0) {
      parent.member(parent.rank).offer = {color_, key_, offered_->id()};
      step(parent);
    }
    if (steps_ % 2 == 1 && allInStep(parent)) {
      if (color_ != NCCL_SPLIT_NOCOLOR) joinChild(parent);
      step(parent);
    }
    return steps_ % 2 == 0 && allInStep(parent);
  }

  void complete(Communicator& parent) override {
    if (segment_)
      *child_ =
          Communicator::open(std::move(segment_), parent.place, rank_, ranks_, blocking_)->handle();
  }

 private:
  void step(Communicator& parent) {
    steps_ = ++parent.member(parent.rank).splitSteps;
    if (allInStep(parent)) parent.segment().wakeAll();
  }

  bool allInStep(const Communicator& parent) const {
    return everyMember(parent, [&](const Member& member) { return member.splitSteps >= steps_; });
  }

  void joinChild(const Communicator& parent) {
    std::vector<std::pair<int, int>> order;
    for (int peer = 0; peer < parent.ranks; ++peer) {
      const SplitOffer& offer = parent.member(peer).offer;
      if (offer.color == color_) order.emplace_back(offer.key, peer);
    }
    std::sort(order.begin(), order.end());
    ranks_ = static_cast<int>(order.size());
    rank_ = static_cast<int>(std::find(order.begin(), order.end(), std::pair(key_, parent.rank)) -
                             order.begin());
    segment_ = Segment::open(parent.member(order.front().second).offer.segment);
    claimRank(*segment_, rank_, ranks_, parent.place.device);
  }

  const int color_;
  const int key_;
  const bool blocking_;
  ncclComm_t* const child_;
  const std::unique_ptr<Segment> offered_;
  uint64_t steps_ = 0;
  std::unique_ptr<Segment> segment_;
  int rank_ = 0;
  int ranks_ = 0;
};

class FinalizeJob : public Job {
 public:
  bool advance(Communicator& self) override {
    self.finalized = true;
    if (!self.flush()) return false;
    self.member(self.rank).finalized = true;
    return true;
  }
};

}  // namespace

std::unique_ptr<Job> joinJob() { return std::make_unique<JoinJob>(); }

std::unique_ptr<Job> splitJob(int color, int key, bool blocking, ncclComm_t* child) {
  return std::make_unique<SplitJob>(color, key, blocking, child);
}

std::unique_ptr<Job> finalizeJob() { return std::make_unique<FinalizeJob>(); }

void awaitRanksOfThisHost(Communicator& self, Lock& lock) {
  const Member& own = self.member(self.rank);
  auto isActive = [&](int peer) {
    return peer != self.rank && !self.member(peer).left && self.segment().isAlive(peer);
  };
  for (int peer = 0; peer < self.ranks; ++peer) {
    if (isActive(peer) && self.member(peer).process == own.process) return;
  }
  for (int peer = 0; peer < self.ranks; ++peer) {
    const Member& other = self.member(peer);
    // A process that dies cannot wake this one, so poll.
    while (!self.closed() && isActive(peer) && other.host == own.host && !other.finalized) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      lock.lock();
    }
  }
}

}  // namespace emulator::nccl
