// The backward pass of FlashAttention-2. A block works on a strip of keys, keeps their dK and dV in
// registers, and loops over one run of the queries that see them. It computes the scores
// transposed, with keys as rows, so Pᵀ and dSᵀ feed the products for dV and dK straight from
// registers. Only the product for dQ needs dS in shared memory.
//
// In f32, p.atomic must be clear, so backward_queries computes dQ.
#pragma once

#include "../mask.cuh"
#include "../scores.cuh"
#include "../store.cuh"
#include "../tile_list.cuh"
#include "shared_tile.cuh"

namespace ulysses4j::ampere {

// A shared-memory buffer for a tile of queries.
template <typename T, int kRows, int kDim>
struct QueryStage {
  SharedTile<kRows, kDim, T> q, dout;
  ColumnStatistics<kRows> statistics;  // the deltas follow the lses
  static constexpr int kStatisticsBytes = 2 * kRows * sizeof(float);

  __device__ QueryStage(uint32_t tiles, uint32_t all_statistics, int stage)
      : q{tiles + stage * 2 * q.kBytes},
        dout{q.end()},
        statistics{all_statistics + stage * kStatisticsBytes,
                   all_statistics + stage * kStatisticsBytes + kStatisticsBytes / 2} {}

  template <int kThreads, bool kGeneral>
  __device__ void load(const Params& p, int batch, int head, int start, int end) const {
    q.template load<kThreads, kGeneral>(p, p.q, batch, head, start, end, p.dim);
    dout.template load<kThreads, kGeneral>(p, p.out, batch, head, start, end, p.value_dim);
    if (threadIdx.x < 2 * kRows) {
      int query = start + threadIdx.x % kRows;
      const char* from =
          threadIdx.x < kRows ? p.lse.at(batch, query, head) : p.delta.at(batch, query, head);
      copy_4_async(statistics.lses_at + threadIdx.x * sizeof(float), from, query < end);
    }
  }
};

template <typename T, int kDim, int kTileQueries, int kTileKeys>
struct BackwardShape {
  static constexpr int kQueries = kTileQueries, kKeys = kTileKeys;
  // A warp keeps dK and dV of 16 keys in registers. More than 128 columns would not fit, so at dim
  // 256 two warps share the same keys.
  static constexpr int kWarpColumns = kDim < 128 ? kDim : 128;
  static constexpr int kWarps = kKeys / 16 * (kDim / kWarpColumns), kThreads = kWarps * kLanes;
  static_assert(kIsF32<T> || kQueries * kDim == kWarps * 16 * 32, "a warp computes 16 x 32 of dQ");
  // The buffers for Q and dO. In f32 at dim 256, a second one would not fit sm_86.
  static constexpr int kStages = kIsF32<T> && kDim > 128 ? 1 : 2;
  static constexpr int kStagesBytes = kStages * 2 * SharedTile<kQueries, kDim, T>::kBytes;
  static constexpr int kKeysBytes = SharedTile<kKeys, kDim, T>::kBytes;
  // K and dS. In f32 it is K and V, because V would take too many registers.
  static constexpr int kStripBytes =
      kKeysBytes + (kIsF32<T> ? kKeysBytes : SharedTile<kKeys, kQueries>::kBytes);
  // Those, the stages, and the stages' lse and delta.
  static constexpr int kSharedBytes =
      kStripBytes + kStagesBytes + kStages * QueryStage<T, kQueries, kDim>::kStatisticsBytes;
};

// A position in the loop over the block's query heads and their tiles of queries.
template <bool kGeneral, int kTile>
struct QueryCursor {
  int head;
  TileCursor<kTile, kGeneral> tile;

  __device__ QueryCursor(const Strip<kKeys>& strip, int first_head, int end_head)
      : head(first_head), tile(strip, min(first_head, strip.p.heads - 1)) {
    skip_ended_heads(strip, end_head);
  }

  __device__ void advance(const Strip<kKeys>& strip, int end_head) {
    tile.advance(strip, head);
    skip_ended_heads(strip, end_head);
  }

 private:
  __device__ void skip_ended_heads(const Strip<kKeys>& strip, int end_head) {
    while (tile.has_ended() && ++head < end_head) tile = {strip, head};
  }
};

template <typename T, int kDim, bool kGeneral, typename Shape>
__device__ __forceinline__ void backward(const Params& p) {
  constexpr int kThreads = Shape::kThreads;
  constexpr int kTile = Shape::kQueries;
  using Stage = QueryStage<T, kTile, kDim>;

  const Strip<kKeys> strip(p, Shape::kKeys);
  if (strip.has_no_work()) return;
  const int batch = strip.batch;
  const auto is_atomic = [&] { return !kIsF32<T> && p.atomic; };
  const auto kv_head = [&] { return is_atomic() ? p.kv_head_of(strip.head) : strip.head; };
  const int first_row = warp() * 16 % Shape::kKeys;
  const int first_column = kDim > 128 ? warp() * 16 / Shape::kKeys * Shape::kWarpColumns : 0;

  const SharedTile<Shape::kKeys, kDim, T> k{dynamic_shared_memory()};
  const uint32_t stages = k.base + Shape::kStripBytes;
  // A 16-bit V passes through the stages' memory on its way to registers.
  const SharedTile<Shape::kKeys, kDim, T> v_shared{kIsF32<T> ? k.end() : stages};
  static_assert(kIsF32<T> || v_shared.kBytes <= Shape::kStagesBytes);
  const auto stage = [&](int index) { return Stage(stages, stages + Shape::kStagesBytes, index); };

  const auto load_strip = [&] {
    k.template load<kThreads, kGeneral>(p, p.k, batch, kv_head(), strip.start, strip.end, p.dim);
    v_shared.template load<kThreads, kGeneral>(p, p.v, batch, kv_head(), strip.start, strip.end,
                                               p.value_dim);
  };
  [[maybe_unused]] Operand v[kDim / 16];
  if constexpr (!kIsF32<T>) {
    load_strip();
    await_copies();
    __syncthreads();  // K and V have arrived
#pragma unroll
    for (int i = 0; i < kDim / 16; ++i) v[i] = v_shared.a(first_row, 16 * i);
    __syncthreads();  // V is in registers, so the stages are free
  }

  Fragment<16, Shape::kWarpColumns> dk, dv;
  const int first_head = is_atomic() ? strip.head : p.first_head_of(strip.head);
  const int end_head = is_atomic() ? strip.head + 1 : p.first_head_of(strip.head + 1);
  QueryCursor<kGeneral, kTile> next(strip, first_head, end_head);
  const auto load_next = [&](int buffer) {
    if (next.head >= end_head) return;
    stage(buffer).template load<kThreads, kGeneral>(p, batch, next.head, next.tile.start(strip),
                                                    strip.other_end);
  };
  if (kIsF32<T> && next.head < end_head) load_strip();  // arrives with the first stage
  load_next(0);
  for (int buffer = 0; next.head < end_head; buffer ^= Shape::kStages - 1) {
    const Stage current = stage(buffer);
    const int head = next.head, query = next.tile.start(strip);
    const bool partial = next.tile.is_partial();
    await_copies();
    __syncthreads();  // this stage has arrived, and the other stage and dS are free
    next.advance(strip, end_head);
    if (Shape::kStages == 2) load_next(buffer ^ 1);

    // Sᵀ = K Qᵀ, and dPᵀ = V dOᵀ
    Fragment<16, kTile> s, ds;
    s.template add_row_products<T>(k, first_row, current.q, p.dim);
    if constexpr (kIsF32<T>) {
      ds.template add_row_products<T>(v_shared, first_row, current.dout, p.value_dim);
    } else {
      ds.template add_product<T, kDim>(
          [&](int, int d) { return v[d / 16]; },
          [&](int d, int column) { return current.dout.b_transposed(column, d); });
    }
    const int key = strip.start + first_row;
    const ScoreTile<kKeys, kGeneral, 16, kTile, kIsF32<T>> tile(strip, head, key, query);
    tile.differentiate(s, ds, tile.kept_bits(), current.statistics,
                       [&] { mask_if_needed(s, strip, head, key, query, partial); });
    dv.template add_weighted_rows<T>(s, current.dout, first_column, p.value_dim);  // dV += Pᵀ dO
    dk.template add_weighted_rows<T>(ds, current.q, first_column, p.dim);          // dK += dSᵀ Q
    if (Shape::kStages == 1) {
      __syncthreads();  // every warp is done with the only stage
      load_next(0);
    }

    if constexpr (!kIsF32<T>) {
      if (!p.atomic) continue;
      const SharedTile<Shape::kKeys, kTile> ds_shared{k.end()};
      if (first_column == 0) {
        ds.for_each([&](int i, int j, float& x) {
          if (j % 2 == 1) return;
          store_shared(ds_shared.address(first_row + ds.row(i), ds.column(j)),
                       pack<T>(x, ds(i, j + 1)));
        });
      }
      __syncthreads();  // every warp has stored its part of dS
      const int dq_row = warp() * 16 % kTile;
      const int dq_column = warp() * 16 / kTile * 32;
      Fragment<16, 32> dq;
      dq.template add_product<T, Shape::kKeys>(  // dQ += dS K
          [&](int, int key) { return ds_shared.a_transposed(key, dq_row); },
          [&](int key, int column) { return k.b(key, dq_column + column); });
      add_atomically(
          {p.dq, batch, strip.head, query + dq_row, strip.other_end, dq_column, p.dim, true}, dq,
          p.scale);
    }
  }

  const auto write = [&](const Rows& rows, int dim, F32Result bit, auto& x, float factor) {
    const Destination to{rows,      batch,        kv_head(), strip.start + first_row,
                         strip.end, first_column, dim,       (p.f32_results & bit) != 0};
    if (is_atomic() && p.accumulate) return add_atomically(to, x, factor);
    write_gradient<T, !kGeneral>(to, x, factor, p.accumulate);
  };
  write(p.dk, p.dim, kF32Dk, dk, p.scale);
  write(p.dv, p.value_dim, kF32Dv, dv, 1);
}

}  // namespace ulysses4j::ampere
