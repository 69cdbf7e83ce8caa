// The memory that the ranks of one communicator share, whether they are threads or processes.
//
// It is a memfd, which peers open through /proc and which vanishes with its last user, however that
// user ends. It holds no lock, so a killed rank cannot stall the others by owning one.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "operation.h"

namespace emulator::nccl {

constexpr int kMaxRanks = 16;
constexpr size_t kChunkBytes = 256 << 10;
constexpr uint32_t kMaxWaiters = 64;

/// Sends and collectives are matched separately, each in its own order.
enum Lane { kPointToPoint, kCollective, kLanes };

/// Where a segment is to be found. This is the content of an ncclUniqueId.
struct SegmentId {
  uint64_t magic;
  uint64_t nonce;
  int process;
  int descriptor;
};

/// What one side of a pipe is running. Only that side writes it.
struct PipeEnd {
  /// How many transfers it has started. The other fields belong to the last.
  std::atomic<uint64_t> started;
  Signature call;
  /// The launches that cannot finish before this transfer does; see deadlock.h.
  std::atomic<uint32_t> waiterCount;
  uint64_t waiters[kMaxWaiters];
};

/// Carries one lane's transfers from one rank to another, a chunk at a time.
struct Pipe {
  std::atomic<uint64_t> chunksSent;
  std::atomic<uint64_t> chunksTaken;
  PipeEnd sender;
  PipeEnd receiver;
};

/// What a rank brings to a split. Any rank may turn out to lead its colour, so each offers a
/// segment.
struct SplitOffer {
  int color;
  int key;
  SegmentId segment;
};

struct Member {
  std::atomic<uint32_t> bell;
  std::atomic<bool> claimed;
  std::atomic<bool> joined;
  std::atomic<bool> finalized;
  /// It has been destroyed or aborted.
  std::atomic<bool> left;
  uint64_t host;
  int process;
  int device;
  /// Two for each split: one once `offer` is written, one once everyone's has been read.
  std::atomic<uint64_t> splitSteps;
  SplitOffer offer;
};

/// All zero at first.
struct Shared {
  std::atomic<int> ranks;
  std::atomic<bool> faultClaimed;
  std::atomic<ncclResult_t> fault;
  char faultText[1024];
  Member members[kMaxRanks];
  Pipe pipes[kLanes][kMaxRanks][kMaxRanks];
  std::byte chunks[kLanes][kMaxRanks][kMaxRanks][kChunkBytes];
};

/// One mapping of a segment. Only the pages that are touched take memory.
class Segment {
 public:
  static std::unique_ptr<Segment> create();

  /// Needs the Segment that created `id` to be alive.
  static std::unique_ptr<Segment> open(const SegmentId& id);

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  const SegmentId& id() const { return id_; }
  Shared& shared() const { return *shared_; }
  bool everyoneJoined() const;

  /// Marks `rank` as alive until this mapping is dropped or its process ends.
  void markAlive(int rank) const;
  bool isAlive(int peer) const;

  void ring(int rank) const;
  void ringAll() const;

  /// Sleeps unless the rank's bell has rung since it read `seen`.
  void awaitBell(int rank, uint32_t seen) const;

  /// Ends the communicator on every rank. The first fault stands.
  void raiseFault(ncclResult_t error, const std::string& fault) const;

 private:
  Segment(const SegmentId& id, int descriptor);

  SegmentId id_;
  int descriptor_;
  Shared* shared_;
};

}  // namespace emulator::nccl
