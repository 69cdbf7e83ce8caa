// A segment is the memory that the ranks of one communicator share, whether they are threads or
// processes.
//
// It is a memfd that peers open through /proc. It disappears when its last user closes it or dies.
// It contains no mutex, so a rank that is killed cannot block the others.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "operation.h"

namespace emulator::nccl {

constexpr int kMaxRanks = 16;
constexpr size_t kChunkBytes = 256 << 10;
constexpr uint32_t kMaxWaiters = 64;

/// Point-to-point calls and collectives are matched separately, each in their own order of issue.
enum Traffic { kPointToPoint, kCollective, kTrafficKinds };

/// How to find a segment. An ncclUniqueId contains one of these.
struct SegmentId {
  uint64_t magic;
  uint64_t nonce;
  int process;
  int descriptor;
};

/// The transfer that the sender or the receiver of a pipe is running. Only that rank writes it.
struct PipeEnd {
  /// How many transfers this end has started. The other fields describe the latest.
  std::atomic<uint64_t> started;
  Signature call;
  /// The launches that cannot finish before this transfer does; see deadlock.h.
  std::atomic<uint32_t> waiterCount;
  uint64_t waiters[kMaxWaiters];
};

/// Carries one kind of traffic from one rank to another, a chunk at a time.
struct Pipe {
  std::atomic<uint64_t> chunksSent;
  std::atomic<uint64_t> chunksTaken;
  PipeEnd sender;
  PipeEnd receiver;
};

/// A rank's arguments to ncclCommSplit. Each rank offers a new segment, and each color uses the one
/// from the rank that becomes its rank 0.
struct SplitOffer {
  int color;
  int key;
  SegmentId segment;
};

struct Member {
  /// The futex on which the rank's service thread sleeps. Segment::wake() increments it.
  std::atomic<uint32_t> wakeups;
  std::atomic<bool> claimed;
  std::atomic<bool> joined;
  std::atomic<bool> finalized;
  /// The rank has been destroyed or aborted.
  std::atomic<bool> left;
  uint64_t host;
  int process;
  int device;
  /// Goes up twice in each split: when `offer` is written, and when this rank has read every rank's
  /// offer.
  std::atomic<uint64_t> splitSteps;
  SplitOffer offer;
};

/// The contents of a segment, which start as all zeros.
struct SegmentData {
  std::atomic<int> ranks;
  std::atomic<bool> faultClaimed;
  std::atomic<ncclResult_t> fault;
  char faultText[1024];
  Member members[kMaxRanks];
  Pipe pipes[kTrafficKinds][kMaxRanks][kMaxRanks];
  std::byte chunks[kTrafficKinds][kMaxRanks][kMaxRanks][kChunkBytes];
};

/// One mapping of a segment. Only the pages that are touched take memory.
class Segment {
 public:
  static std::unique_ptr<Segment> create();

  /// Opens an existing segment. The Segment that created `id` must still be alive.
  static std::unique_ptr<Segment> open(const SegmentId& id);

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  const SegmentId& id() const { return id_; }
  SegmentData& shared() const { return *shared_; }
  bool everyoneJoined() const;

  /// Marks `rank` as alive until this mapping is dropped or its process ends.
  void markAlive(int rank) const;
  bool isAlive(int peer) const;

  void wake(int rank) const;
  void wakeAll() const;

  /// Sleeps until wake(rank), unless the rank's `wakeups` has already changed from `seen`.
  void awaitWakeup(int rank, uint32_t seen) const;

  /// Ends the communicator on every rank. Only the first fault is kept.
  void raiseFault(ncclResult_t error, const std::string& fault) const;

 private:
  Segment(const SegmentId& id, int descriptor);

  SegmentId id_;
  int descriptor_;
  SegmentData* shared_;
};

}  // namespace emulator::nccl
