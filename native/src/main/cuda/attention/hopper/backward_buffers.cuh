// The shape and the shared memory of the backward kernel.
#pragma once

#include "pipeline.cuh"
#include "query_sums.cuh"
#include "schedule.cuh"
#include "softmax_stats.cuh"

namespace ulysses4j::hopper {

// A block keeps kStripKeys keys, and loops over the queries in tiles of kTileQueries. With 128
// keys, each of the two consumer warpgroups has dK and dV of 64 keys. Above dim 128 those would not
// fit in its registers. A strip then has 64 keys, and each warpgroup has half of the columns.
template <int kKeyDim, int kValueDim, int kTileQueries, int kStripKeys, int kStages,
          int kProducerRegisters>
class BackwardBuffers {
 public:
  static constexpr int kDim = kKeyDim, kOutDim = kValueDim;
  static constexpr int kTile = kTileQueries, kStrip = kStripKeys, kCluster = 1;
  static constexpr bool kSplitsColumns = kStrip == 64;
  static_assert(kSplitsColumns ? kTile == 64 : kStrip == 128);

  // The columns of dK and dV that a warpgroup has, and the queries whose scores it computes at a
  // time. More than 80 would leave no registers to spare.
  static constexpr int kDkColumns = kSplitsColumns ? kDim / 2 : kDim;
  static constexpr int kDvColumns = kSplitsColumns ? kOutDim / 2 : kOutDim;
  static constexpr int kStep = kSplitsColumns || kTile == 128 ? kTile / 2 : kTile;

  using Warps = WarpRoles<2, kProducerRegisters>;
  using Slot = StripSlot<kKeys>;
  using Sums = QuerySums<kTile, kDim>;
  using Statistics = SoftmaxStats<kTile>;
  // A warpgroup's columns must start with a panel.
  using KeyTile = Tile<kStrip, kDim, widest_panel(Sums::kSplitsQueries ? kDim : kDim / 2)>;
  using ValueTile = Tile<kStrip, kOutDim>;
  using QueryTile = Tile<kTile, kDim, widest_panel(kDkColumns)>;
  using OutputTile = Tile<kTile, kOutDim, widest_panel(kDvColumns)>;
  using ScoreTile = Tile<kStrip, kTile, widest_panel(kStep)>;  // dSᵀ or Pᵀ

 private:
  static constexpr int kGroupSumBytes = kGroupWarps * Sums::kPartBytes;
  static constexpr int kStageBytes = QueryTile::kBytes + OutputTile::kBytes;
  static constexpr int kScoreBytes = (kSplitsColumns ? 2 : 1) * ScoreTile::kBytes;
  static constexpr int kStagesAt = KeyTile::kBytes + ValueTile::kBytes;
  static constexpr int kScoresAt = kStagesAt + kStages * kStageBytes;
  static constexpr int kSumsAt = kScoresAt + 2 * kScoreBytes;

 public:
  // If there is room, each warpgroup stages its part of dQ for a warp that adds it to the sums.
  // Otherwise the consumers add it from their registers.
  static constexpr bool kStagesSums = kSumsAt + 2 * kGroupSumBytes < kMostSharedBytes;
  static constexpr int kAddingWarps = kStagesSums ? Warps::kGroups : 0;

 private:
  static constexpr int kStatisticsAt = kSumsAt + kAddingWarps * kGroupSumBytes;
  static constexpr int kSlotAt = kStatisticsAt + kStages * Statistics::kBytes;
  static constexpr int kKeyRingAt = kSlotAt + Slot::kBytes;
  static constexpr int kQueryRingAt = kKeyRingAt + BufferRing<1>::kBytes;
  static constexpr int kSumRingsAt = kQueryRingAt + BufferRing<kStages>::kBytes;
  static constexpr int kLoaderAt = kSumRingsAt + kAddingWarps * BufferRing<1>::kBytes;
  static_assert(kLoaderAt + TmaLoader::kBytes <= kMostSharedBytes);

  const LaunchParams& launch_;
  const uint32_t base_ = shared_memory();

 public:
  BufferRing<1> key_ring;
  BufferRing<kStages> query_ring;
  TmaLoader loader;

  __device__ explicit BackwardBuffers(const LaunchParams& launch)
      : launch_(launch),
        key_ring(base_ + kKeyRingAt, launch),
        query_ring(base_ + kQueryRingAt, launch),
        loader(base_ + kLoaderAt, launch) {}

  __device__ void initialize() const {
    // The warp that loads lse and delta reads the slot too, and is the second to fill each stage.
    key_ring.initialize(Warps::kConsumerWarps + kAddingWarps + 1);
    query_ring.initialize(Warps::kConsumerWarps, 2);
#pragma unroll
    for (int group = 0; group < kAddingWarps; ++group) sum_ring(group).initialize(1, kGroupWarps);
    loader.initialize();
  }

  // These go with key_ring.
  __device__ KeyTile k() const { return {base_, 0}; }
  __device__ ValueTile v() const { return {base_, KeyTile::kBytes}; }
  __device__ Slot slot() const { return {base_ + kSlotAt}; }

  // These are the current buffer of query_ring.
  __device__ QueryTile q() const { return {base_, kStagesAt + query_ring.stage() * kStageBytes}; }
  __device__ OutputTile dout() const { return {base_, q().offset + QueryTile::kBytes}; }
  __device__ Statistics statistics() const {
    return {base_ + kStatisticsAt + query_ring.stage() * Statistics::kBytes};
  }

  // Each has two buffers. Pᵀ passes through shared memory only with kSplitsColumns.
  __device__ ScoreTile ds(unsigned buffer) const {
    return {base_, kScoresAt + buffer * kScoreBytes};
  }
  __device__ ScoreTile weights(unsigned buffer) const {
    return {base_, ds(buffer).offset + ScoreTile::kBytes};
  }

  __device__ uint32_t staged_sums(int warp) const {
    return base_ + kSumsAt + warp * Sums::kPartBytes;
  }

  // Returns a new position at the start of a warpgroup's ring.
  __device__ BufferRing<1> sum_ring(int group) const {
    return {base_ + kSumRingsAt + group * BufferRing<1>::kBytes, launch_};
  }
};

}  // namespace ulysses4j::hopper
