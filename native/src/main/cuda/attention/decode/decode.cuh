// Flash-decoding (Dao et al., 2023): attention for few queries over many keys, read in place from
// pages. The keys are cut into splits. A block reads one split of one KV head, and attends to it
// with some rows. A row is one query of one query head of that KV head's GQA group.
//
// A stage of the pipeline holds several tiles, each loaded by one warp. With few rows, all warps
// have the same rows and take different tiles. With many, they have different rows and take every
// tile.
#pragma once

#include "half_products.cuh"
#include "merged_quad.cuh"
#include "tf32_products.cuh"

namespace ulysses4j::decode {

template <typename Tile>
using ProductsOf =
    std::conditional_t<sizeof(typename Tile::Stored) == 2, HalfProducts<Tile>,
                       std::conditional_t<Tile::kInt8, Int8Products<Tile>, F32Products<Tile>>>;

template <typename T, int kTileDim, int kTileKeys, int kStageTiles, int kStageCount,
          int kBlockWarps>
struct DecodeShape {
  using Tile = KvTile<T, kTileDim, kTileKeys>;
  using Products = ProductsOf<Tile>;
  static constexpr int kDim = kTileDim;
  static constexpr int kTiles = kStageTiles, kStages = kStageCount, kWarps = kBlockWarps;
  static constexpr int kThreads = kWarps * kLanes;
  static constexpr int kMostRows = kWarps * Products::kRows;
  static constexpr int kSharedBytes = kStages * kTiles * Tile::kBytes;
  // DecodeFamily.java counts the blocks that fit an SM by shared memory alone, so registers must
  // not be the limit. An H100 has the most shared memory, and each block takes 1 KiB more than it
  // asks for.
  static constexpr int kMostBlocksPerSm = 228 * 1024 / (kSharedBytes + 1024);
  static_assert(kStages >= 2 && kTiles <= kWarps && (kWarps & (kWarps - 1)) == 0);
};

// What a block works on. Blocks that read the same keys are adjacent, so they run at the same time.
struct BlockWork {
  int batch, kv_head, split, first_row, rows, first_tile, tiles;

  __device__ BlockWork(const DecodeParams& p, int block_rows) {
    unsigned index = block_index();
    auto take = [&](unsigned count) {
      const unsigned digit = index % count;
      index /= count;
      return digit;
    };
    first_row = take(p.row_blocks) * block_rows;
    rows = min(block_rows, p.queries * p.group - first_row);
    kv_head = take(p.kv_heads);
    batch = p.batch_rows == nullptr
                ? index / p.first_row.splits
                : first_above(index, 0, p.batch, [&](int i) { return p.batch_rows[i].end_split; });
    const BatchRow real = p.batch_row(batch);
    split = index - (real.end_split - real.splits);
    first_tile = real.first_tile + split * real.split_tiles;
    const bool has_real_rows =
        first_row < real.end_query * p.group && first_row + rows > real.first_query * p.group;
    tiles = has_real_rows ? min(real.split_tiles, real.end_tile - first_tile) : 0;
  }

  struct Row {
    int query, head;
  };

  // Rows past the last one repeat it, and are never stored.
  __device__ Row row(const DecodeParams& p, int index) const {
    const unsigned packed = first_row + min(index, rows - 1);
    return {static_cast<int>(packed / p.group),
            kv_head * p.group + static_cast<int>(packed % p.group)};
  }
};

// The results of a block's warps in shared memory, where they replace the stages.
template <typename Shape>
struct WarpResults {
  static constexpr int kRowBytes = Shape::Products::kPitch * sizeof(float);
  static_assert(Shape::kMostRows * (kRowBytes + sizeof(RowStatistics)) <= Shape::kSharedBytes);

  // The output is not yet normalised.
  __device__ static uint32_t out(int row) {
    return ampere::dynamic_shared_memory() + row * kRowBytes;
  }

  __device__ static RowStatistics& statistics(int row) {
    return shared_at<RowStatistics>(out(Shape::kMostRows) + row * sizeof(RowStatistics));
  }
};

// One warp's attention for its rows, tile by tile.
template <typename Shape>
class WarpAttention {
  using Tile = typename Shape::Tile;
  using Products = typename Shape::Products;
  using Scores = typename Products::Scores;
  static constexpr int kLaneRows = Products::kRows / 8, kLaneKeys = Tile::kKeys / 4;

 public:
  __device__ __forceinline__ WarpAttention(const DecodeParams& p, const BlockWork& work,
                                           int first_row, int first_column = 0)
      : p_(p), scale_(p.softcap != 0 ? p.scale / p.softcap : p.scale) {
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const BlockWork::Row row = work.row(p, first_row + lane() / 4 + 8 * i);
      products_.load_query(p, i, p.q.at(work.batch, row.query, row.head), first_column);
      first_offsets_[i] = lane() % 4 * 2 - row.query;
      slopes_[i] = p.slopes != nullptr ? p.slopes[row.head] : 0;
    }
  }

  __device__ __forceinline__ void attend(const Tile& tile) {
    const TileHeader header = tile.header();
    if (header.keys <= 0) return;
    Scores s = products_.multiply_keys(tile);
    score(s, header);
    float rescale[kLaneRows];
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {  // S becomes P
      float tile_max = s(i, 0);
#pragma unroll
      for (int j = 1; j < kLaneKeys; ++j) tile_max = fmaxf(tile_max, s(i, j));
      rescale[i] = softmax_[i].update_max(tile_max, 1);
#pragma unroll
      for (int j = 0; j < kLaneKeys; ++j) s(i, j) = softmax_[i].exponentiate(s(i, j), 1);
    }
    products_.add_values(tile, s, rescale);
  }

  // Stores the rows from first_row of WarpResults on, and from the column given to the constructor.
  __device__ __forceinline__ void store_results(int first_row, int first_column = 0) {
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const int row = first_row + lane() / 4 + 8 * i;
      const float factor = softmax_[i].finish(-INFINITY, 1).factor;
      if (lane() % 4 == 0 && first_column == 0) {
        WarpResults<Shape>::statistics(row) = {softmax_[i].max_or_zero(),
                                               factor == 0 ? 0 : 1 / factor};
      }
      products_.store_row(WarpResults<Shape>::out(row) + first_column * sizeof(float), i);
    }
  }

 private:
  // Visits each score with its row, and its key's offset from the lane's first key.
  template <typename Visit>
  __device__ __forceinline__ static void for_each(Scores& s, Visit visit) {
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
#pragma unroll
      for (int j = 0; j < kLaneKeys; ++j) visit(i, j / 2 * 8 + j % 2, s(i, j));
    }
  }

  // Turns the products Q Kᵀ into scores. Masked pairs become -inf.
  __device__ __forceinline__ void score(Scores& s, const TileHeader& header) const {
    for_each(s, [&](int, int, float& x) { x = __fmul_rn(x, scale_); });
    if (p_.softcap != 0) {
      for_each(s, [&](int, int, float& x) { x = __fmul_rn(p_.softcap, Products::tanh(x)); });
    }
    if (p_.slopes != nullptr) {
      for_each(s, [&](int i, int key, float& x) {
        x = fmaf(-slopes_[i], fabsf((header.distance + first_offsets_[i]) + key), x);
      });
    }
    if (header.keys < Tile::kKeys || header.lowest > 1 - p_.queries ||
        header.highest < Tile::kKeys - 1) {
      for_each(s, [&](int i, int key, float& x) {
        const int last = min(header.highest - first_offsets_[i], header.keys - 1 - lane() % 4 * 2);
        x = key >= header.lowest - first_offsets_[i] && key <= last ? x : -INFINITY;
      });
    }
  }

  const DecodeParams& p_;
  const float scale_;
  Products products_;
  OnlineSoftmax<4> softmax_[kLaneRows];
  int first_offsets_[kLaneRows];  // key - query, for the lane's first key
  float slopes_[kLaneRows];
};

// Merges the results of the `key_warps` warps that share each row. Writes the split's result, or
// the final one if there is only one split. It finds the block's work again, which frees registers
// in the main loop.
template <typename Shape>
__device__ __forceinline__ void store_split(const DecodeParams& p, int key_warps) {
  const BlockWork work(p, p.row_warps * Shape::Products::kRows);
  using Results = WarpResults<Shape>;
  constexpr int kQuads = Shape::kDim / 4;
  const BatchRow real = p.batch_row(work.batch);
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < work.rows * kQuads; i += Shape::kThreads) {
    const int index = i / kQuads, quad = i % kQuads;
    if (quad >= p.quads()) continue;
    const auto [query, head] = work.row(p, index);
    // A padded query may hold NaN, which stays in its own row, and is dropped here.
    const int parts = query >= real.first_query && query < real.end_query ? key_warps : 0;
    MergedQuad merged;
#pragma unroll 1
    for (int part = 0; part < parts; ++part) {
      const int row = part * p.row_warps * Shape::Products::kRows + index;
      const RowStatistics statistics = Results::statistics(row);
      // A row that sees no key gets 0, even if a masked value is NaN.
      if (statistics.sum == 0) continue;
      merged.add({statistics, shared_at<float4>(Results::out(row) + quad * sizeof(float4))});
    }
    if (real.splits == 1) {
      merged.finish(p, work.batch, query, head, quad);
    } else {
      const int part = p.part(real, query, head, work.split);
      p.partial_out[part * p.quads() + quad] = merged.out;
      if (quad == 0) p.partial_statistics[part] = merged.statistics;
    }
  }
}

template <typename Shape>
__device__ __forceinline__ void decode(const DecodeParams& p) {
  using Tile = typename Shape::Tile;
  constexpr int kTiles = Shape::kTiles, kStages = Shape::kStages;
  constexpr int kWarpRows = Shape::Products::kRows;

  const BlockWork work(p, p.row_warps * kWarpRows);
  auto tile_at = [](int stage, int index) {
    return Tile{{ampere::dynamic_shared_memory() + (stage * kTiles + index) * Tile::kBytes}};
  };
  TileLoader<Tile, kTiles> loader(p, work.batch, work.kv_head, work.first_tile + warp(),
                                  work.first_tile + work.tiles);
  auto load_stage = [&](int stage) {
    if (kTiles == Shape::kWarps || warp() < kTiles) loader.load_next(tile_at(stage, warp()));
    commit_copies();
  };
#pragma unroll 1
  for (int stage = 0; stage < kStages - 1; ++stage) load_stage(stage);

  const int row_warp_bits = __ffs(p.row_warps) - 1;
  const int key_warps = Shape::kWarps >> row_warp_bits;
  const int first_row = (warp() & (p.row_warps - 1)) * kWarpRows;
  const int own_first_tile = first_row < work.rows ? warp() >> row_warp_bits : kTiles;
  WarpAttention<Shape> attention(p, work, first_row);

  int stage = 0, free_stage = kStages - 1;
#pragma unroll 1
  for (int left = work.tiles; left > 0; left -= kTiles) {
    await_copies_but<kStages - 2>();
    __syncthreads();  // this stage has arrived, and every warp is done with the previous one
    load_stage(free_stage);
#pragma unroll 1
    for (int index = own_first_tile; index < kTiles; index += key_warps) {
      attention.attend(tile_at(stage, index));
    }
    free_stage = stage;
    stage = stage + 1 == kStages ? 0 : stage + 1;
  }

  __syncthreads();  // every warp is done with the stages
  attention.store_results(warp() * kWarpRows);
  __syncthreads();
  store_split<Shape>(p, key_warps);
}

}  // namespace ulysses4j::decode
