// Computes dQ in the deterministic mode, which f32 always uses. A block works on a strip of
// queries, so it needs no atomics, at the price of computing S and dP a second time. K and V load
// as in the forward pass, except that V comes first.
#pragma once

#include "../mask.cuh"
#include "../scores.cuh"
#include "../store.cuh"
#include "../tile_list.cuh"
#include "shared_tile.cuh"

namespace ulysses4j::ampere {

template <typename T, int kDim, int kTileQueries, int kTileKeys>
struct BackwardQueriesShape {
  static constexpr int kQueries = kTileQueries, kKeys = kTileKeys;
  static constexpr int kThreads = kQueries / 16 * kLanes;  // a warp for 16 queries
  // Q, dO, K and V.
  static constexpr int kSharedBytes =
      2 * SharedTile<kQueries, kDim, T>::kBytes + 2 * SharedTile<kKeys, kDim, T>::kBytes;
};

// One float for each of the two queries that are this lane's rows.
struct RowValues {
  float values[2];

  __device__ RowValues(const Rows& from, const Strip<kQueries>& strip, int first_query) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int query = first_query + Fragment<16, 16>::row(i);
      values[i] = query < strip.end ? *from.at<float>(strip.batch, query, strip.head) : 0;
    }
  }

  __device__ float operator()(int i, int) const { return values[i]; }
};

struct RowStatistics {
  RowValues lse, delta;

  __device__ RowValues lses() const { return lse; }
  __device__ RowValues deltas() const { return delta; }
};

template <typename T, int kDim, bool kGeneral, typename Shape>
__device__ __forceinline__ void backward_queries(const Params& p) {
  constexpr int kThreads = Shape::kThreads;
  constexpr int kTile = Shape::kKeys;

  const Strip<kQueries> strip(p, Shape::kQueries);
  if (strip.is_empty()) return;
  const int batch = strip.batch;
  const int head = strip.head;
  const int kv_head = p.kv_head_of(head);
  const int first_row = warp() * 16;
  const int query = strip.start + first_row;
  const int end = strip.other_end;

  const SharedTile<Shape::kQueries, kDim, T> q{dynamic_shared_memory()};
  const SharedTile<Shape::kQueries, kDim, T> dout{q.end()};
  const SharedTile<kTile, kDim, T> k{dout.end()};
  const SharedTile<kTile, kDim, T> v{k.end()};
  const RowStatistics statistics{{p.lse, strip, query}, {p.delta, strip, query}};
  Fragment<16, kDim> dq;

  TileCursor<kTile, kGeneral> cursor(strip, head);
  const auto load_v = [&] {
    v.template load<kThreads, kGeneral>(p, p.v, batch, kv_head, cursor.start(strip), end,
                                        p.value_dim);
  };
  if (!cursor.has_ended()) {
    q.template load<kThreads, kGeneral>(p, p.q, batch, head, strip.start, strip.end, p.dim);
    dout.template load<kThreads, kGeneral>(p, p.out, batch, head, strip.start, strip.end,
                                           p.value_dim);
    load_v();
  }
  while (!cursor.has_ended()) {
    const int key = cursor.start(strip);
    const bool partial = cursor.is_partial();
    Fragment<16, kTile> s, ds;
    await_copies();
    __syncthreads();  // V has arrived, and every warp is done with K
    k.template load<kThreads, kGeneral>(p, p.k, batch, kv_head, key, end, p.dim);
    ds.template add_row_products<T>(dout, first_row, v, p.value_dim);  // dP = dO Vᵀ
    cursor.advance(strip, head);

    await_copies();
    __syncthreads();  // K has arrived, and every warp is done with V
    if (!cursor.has_ended()) load_v();
    s.template add_row_products<T>(q, first_row, k, p.dim);  // S = Q Kᵀ
    const ScoreTile<kQueries, kGeneral, 16, kTile, kIsF32<T>> tile(strip, head, query, key);
    tile.differentiate(s, ds, tile.kept_bits(), statistics,
                       [&] { mask_if_needed(s, strip, head, query, key, partial); });
    dq.template add_weighted_rows<T>(ds, k, 0, p.dim);  // dQ += dS K
  }

  write_gradient<T, !kGeneral>(
      {p.dq, batch, head, query, strip.end, 0, p.dim, (p.f32_results & kF32Dq) != 0}, dq, p.scale,
      p.accumulate);
}

}  // namespace ulysses4j::ampere
