// Flash-decoding above head dim 256, as for latent attention's 576 and 512. A row of Q and of the
// output no longer fits a warp's registers, so a team of three warps shares the columns of its
// rows. Each multiplies its columns of Q and K. The team adds those products up in shared memory,
// and then each warp has all the weights for its columns of V.
//
// Two more warps only load, which keeps the loader's state out of the teams' registers. If the
// values are the keys' first columns, they are loaded once, and twice as many tiles fit.
#pragma once

#include "decode.cuh"

namespace ulysses4j::decode {

// A wide tile is a row of narrow ones, its parts.
constexpr int kPartDim = 64, kWarpParts = 3, kTeamWarps = 3, kParts = kTeamWarps * kWarpParts;
constexpr int kTeams = 2, kLoaderWarps = 2;

enum Barrier {
  kTileBarrier = 1,  // a tile has arrived, and the teams are done with the previous one
  kDoneBarrier,      // the teams are done with all tiles, so their results can replace them
  kFirstTeamBarrier  // a team's warps have written their scores
};

template <typename Tile>
__device__ __forceinline__ Tile part_of(Tile tile, int index) {
  tile.matrix.base += index * Tile::kBytes;
  return tile;
}

// A warp's share of its team's products. It has the methods of HalfProducts, which here take the
// warp's first part of a tile. The teams' scores start at kScoresOffset in shared memory.
template <typename Tile, int kScoresOffset>
class TeamProducts {
  using Part = ProductsOf<Tile>;

 public:
  static constexpr int kRows = Part::kRows;
  static constexpr int kPitch = Part::kPitch + (kParts - 1) * kPartDim;
  static constexpr int kWarpScoresBytes = kRows * Tile::kKeys * sizeof(float);
  using Scores = typename Part::Scores;

  __device__ static float tanh(float x) { return Part::tanh(x); }

  __device__ __forceinline__ void load_query(const DecodeParams& p, int i, const char* row,
                                             int first) {
#pragma unroll
    for (int n = 0; n < kWarpParts; ++n) parts_[n].load_query(p, i, row, first + n * kPartDim);
    value_columns_ = p.value_dim - first;
  }

  // All warps of the team add in the same order, so they get the same weights. The block's barrier
  // before the next tile keeps them from overwriting scores that are still being read.
  __device__ __forceinline__ Scores multiply_keys(const Tile& tile) const {
    Scores own;
#pragma unroll
    for (int n = 0; n < kWarpParts; ++n) {
      Scores s = parts_[n].multiply_keys(part_of(tile, n));
      for_each_pair([&](int i, int j) {
        own(i, j) += s(i, j);
        own(i, j + 1) += s(i, j + 1);
      });
    }
    for_each_pair([&](int i, int j) { shared_pair(warp(), i, j) = {own(i, j), own(i, j + 1)}; });
    const int team = warp() / kTeamWarps;
    sync_named_barrier<kTeamWarps * kLanes>(kFirstTeamBarrier + team);
    Scores sum;
#pragma unroll
    for (int member = 0; member < kTeamWarps; ++member) {
      for_each_pair([&](int i, int j) {
        const float2 pair = shared_pair(team * kTeamWarps + member, i, j);
        sum(i, j) += pair.x;
        sum(i, j + 1) += pair.y;
      });
    }
    return sum;
  }

  __device__ __forceinline__ void add_values(const Tile& tile, Scores& weights,
                                             const float (&rescale)[kRows / 8]) {
#pragma unroll
    for (int n = 0; n < kWarpParts; ++n) {
      // The branch also keeps ptxas from loading so far ahead that it runs out of registers.
      if (n * kPartDim < value_columns_) parts_[n].add_values(part_of(tile, n), weights, rescale);
    }
  }

  __device__ __forceinline__ void store_row(uint32_t row, int i) {
#pragma unroll
    for (int n = 0; n < kWarpParts; ++n) parts_[n].store_row(row + n * kPartDim * sizeof(float), i);
  }

 private:
  template <typename Visit>
  __device__ __forceinline__ static void for_each_pair(Visit visit) {
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::kKeys / 4; j += 2) visit(i, j);
    }
  }

  // Returns where this lane of a warp leaves its scores (i, j) and (i, j + 1).
  __device__ static float2& shared_pair(int of_warp, int i, int j) {
    const int pair = i * Tile::kKeys / 8 + j / 2;
    return shared_at<float2>(ampere::dynamic_shared_memory() + kScoresOffset +
                             of_warp * kWarpScoresBytes +
                             (pair * kLanes + lane()) * sizeof(float2));
  }

  Part parts_[kWarpParts];
  int value_columns_;  // from the warp's first on
};

template <typename T, int kTileKeys, int kStageCount>
struct WideShape {
  using Tile = KvTile<T, kPartDim, kTileKeys>;
  static constexpr int kDim = kParts * kPartDim, kStages = kStageCount;
  static constexpr int kStageBytes = kParts * Tile::kBytes;
  using Products = TeamProducts<Tile, kStages * kStageBytes>;
  static constexpr int kMathWarps = kTeams * kTeamWarps;
  static constexpr int kThreads = (kMathWarps + kLoaderWarps) * kLanes;
  static constexpr int kMostRows = kTeams * Products::kRows;
  static constexpr int kSharedBytes =
      kStages * kStageBytes + kMathWarps * Products::kWarpScoresBytes;
  static constexpr int kMostBlocksPerSm = 1;  // by its registers, as DecodeFamily.java assumes
  static_assert(kStages >= 2 && kSharedBytes <= 99 * 1024);
};

// The tiles' places in shared memory, in the order of their use. A stage has one, or two if the
// values are in the keys.
template <typename Shape>
class TileRing {
 public:
  __device__ explicit TileRing(const DecodeParams& p) : halved_(p.values_in_keys) {}

  __device__ int size() const { return Shape::kStages << halved_; }

  __device__ typename Shape::Tile next() {
    const int stage = place_ >> halved_, half = place_ & halved_;
    place_ = place_ + 1 == size() ? 0 : place_ + 1;
    return {{ampere::dynamic_shared_memory() + stage * Shape::kStageBytes},
            {half, halved_ ? half : 1}};
  }

  // Waits for the oldest tile, when all places but one are being loaded.
  __device__ void await_oldest() const {
    if (halved_) {
      await_copies_but<2 * Shape::kStages - 2>();
    } else {
      await_copies_but<Shape::kStages - 2>();
    }
  }

 private:
  const int halved_;
  int place_ = 0;
};

template <typename Shape>
__device__ __forceinline__ void load_wide_tiles(const DecodeParams& p, const BlockWork& work) {
  TileLoader<typename Shape::Tile, 1> loader(p, work.batch, work.kv_head, work.first_tile,
                                             work.first_tile + work.tiles);
  TileRing<Shape> ring(p);
#pragma unroll 1
  for (int used = 1 - ring.size(); used < work.tiles; ++used) {
    if (used >= 0) {
      ring.await_oldest();
      sync_named_barrier<Shape::kThreads>(kTileBarrier);
    }
    if (loader.has_next()) {
      const auto tile = ring.next();
      const auto tokens = loader.next();
#pragma unroll 1
      for (int part = warp() - Shape::kMathWarps; part < kParts; part += kLoaderWarps) {
        loader.load(part_of(tile, part), tokens, part * kPartDim);
      }
    }
    commit_copies();
  }
}

template <typename Shape>
__device__ __forceinline__ void attend_wide_tiles(const DecodeParams& p, const BlockWork& work) {
  const int first_row = warp() / kTeamWarps * Shape::Products::kRows;
  const int first_part = warp() % kTeamWarps * kWarpParts;
  WarpAttention<Shape> attention(p, work, first_row, first_part * kPartDim);
  TileRing<Shape> ring(p);
#pragma unroll 1
  for (int left = work.tiles; left > 0; --left) {
    sync_named_barrier<Shape::kThreads>(kTileBarrier);
    if (first_row < work.rows) attention.attend(part_of(ring.next(), first_part));
  }
  sync_named_barrier<Shape::kMathWarps * kLanes>(kDoneBarrier);
  attention.store_results(first_row, first_part * kPartDim);
}

template <typename Shape>
__device__ __forceinline__ void decode_wide(const DecodeParams& p) {
  const BlockWork work(p, p.row_warps * Shape::Products::kRows);
  if (warp() < Shape::kMathWarps) {
    attend_wide_tiles<Shape>(p, work);
  } else {
    load_wide_tiles<Shape>(p, work);
  }
  __syncthreads();
  store_split<Shape>(p, 1);
}

}  // namespace ulysses4j::decode
