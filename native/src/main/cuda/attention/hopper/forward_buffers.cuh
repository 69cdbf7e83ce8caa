// The shape and the shared memory of the forward kernel.
#pragma once

#include "pipeline.cuh"
#include "schedule.cuh"

namespace ulysses4j::hopper {

// A block keeps kBlockQueries queries, and loops over the keys in tiles of kTileKeys. In a cluster
// of two, each block has half of a strip, and the tiles are multicast to both.
template <int kKeyDim, int kValueDim, int kBlockQueries, int kTileKeys, int kStages, int kBlocks>
class ForwardBuffers {
 public:
  static constexpr int kDim = kKeyDim, kOutDim = kValueDim;
  static constexpr int kQueries = kBlockQueries, kTile = kTileKeys, kCluster = kBlocks;
  static constexpr int kStrip = kCluster * kQueries;
  static constexpr int kProducerRegisters = kQueries > 128 ? 32 : kCluster > 1 ? 40 : 24;
  using Warps = WarpRoles<kQueries / 64, kProducerRegisters, kCluster>;
  using Scheduler = TileScheduler<Side::kQueries, kStrip, kCluster>;
  using Slot = StripSlot<Side::kQueries>;
  using QueryTile = Tile<kQueries, kDim>;
  using KeyTile = Tile<kTile, kDim>;
  using ValueTile = Tile<kTile, kOutDim>;
  using OutputTile = Tile<kQueries, kOutDim>;

 private:
  // Room that K and V leave goes first to a second Q, which lets the next strip start without a
  // gap, and then to staging the output for TMA.
  static constexpr int kVAt = kStages * KeyTile::kBytes;
  static constexpr int kQAt = kVAt + kStages * ValueTile::kBytes;
  static constexpr int kQStages = kQAt + 2 * QueryTile::kBytes < kMostSharedBytes ? 2 : 1;
  static constexpr int kOutAt = kQAt + kQStages * QueryTile::kBytes;

 public:
  static constexpr bool kStagesOutput = kOutAt + OutputTile::kBytes < kMostSharedBytes;

 private:
  // A strip's output is written during the next strip's first tile. By then the producer can have
  // passed on two more strips.
  static constexpr int kSlots = 4;
  static constexpr int kSlotsAt = kOutAt + (kStagesOutput ? OutputTile::kBytes : 0);
  static constexpr int kQRingAt = kSlotsAt + kSlots * Slot::kBytes;
  static constexpr int kKRingAt = kQRingAt + BufferRing<kQStages>::kBytes;
  static constexpr int kVRingAt = kKRingAt + BufferRing<kStages>::kBytes;
  static constexpr int kLoaderAt = kVRingAt + BufferRing<kStages>::kBytes;
  static constexpr int kMailboxAt = kLoaderAt + TmaLoader::kBytes;
  static constexpr int kNotesAt = kMailboxAt + Scheduler::kMailboxBytes;
  static_assert(kNotesAt + kStages * TileNote::kBytes <= kMostSharedBytes && kQueries % 64 == 0);

  const uint32_t base_ = shared_memory();

 public:
  BufferRing<kQStages> q_ring;
  BufferRing<kStages, kCluster> k_ring, v_ring;
  TmaLoader loader;
  Scheduler scheduler;

  __device__ explicit ForwardBuffers(const LaunchParams& launch)
      : q_ring(base_ + kQRingAt, launch),
        k_ring(base_ + kKRingAt, launch),
        v_ring(base_ + kVRingAt, launch),
        loader(base_ + kLoaderAt, launch),
        scheduler(base_ + kMailboxAt) {}

  __device__ void initialize() const {
    q_ring.initialize(Warps::kConsumerWarps);
    k_ring.initialize(Warps::kConsumerWarps);
    v_ring.initialize(Warps::kConsumerWarps);
    loader.initialize();
    scheduler.initialize();
    slot(0).clear();
  }

  // The first of this block's queries, counted from the start of its strip.
  __device__ static int first_row() { return kCluster == 1 ? 0 : cluster_rank() * kQueries; }

  // The current buffer of each ring. A tile's note goes with K.
  __device__ QueryTile q() const { return {base_, kQAt + q_ring.stage() * QueryTile::kBytes}; }
  __device__ KeyTile k() const { return {base_, k_ring.stage() * KeyTile::kBytes}; }
  __device__ ValueTile v() const { return {base_, kVAt + v_ring.stage() * ValueTile::kBytes}; }
  __device__ uint32_t note() const { return base_ + kNotesAt + k_ring.stage() * TileNote::kBytes; }

  // A block's strips are numbered from 1. Strip 0 is empty.
  __device__ Slot slot(unsigned strip) const {
    return {base_ + kSlotsAt + strip % kSlots * Slot::kBytes};
  }

  __device__ OutputTile staged_output() const { return {base_, kOutAt}; }
};

}  // namespace ulysses4j::hopper
