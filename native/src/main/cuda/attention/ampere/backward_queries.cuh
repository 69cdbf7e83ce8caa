// Computes dQ in the deterministic mode. A block works on a strip of queries, so it needs no
// atomics, at the price of computing S and dP a second time. K and V load as in the forward pass,
// except that V comes first.
#pragma once

#include "../scores.cuh"
#include "shared_tile.cuh"

namespace ulysses4j::ampere {

template <int kDim, int kTileQueries, int kTileKeys>
struct BackwardQueriesShape {
  static constexpr int kQueries = kTileQueries, kKeys = kTileKeys;
  static constexpr int kThreads = kQueries / 16 * kLanes;  // a warp for 16 queries
  // Q, dO, K and V.
  static constexpr int kSharedBytes =
      2 * SharedTile<kQueries, kDim>::kBytes + 2 * SharedTile<kKeys, kDim>::kBytes;
};

// The lse and delta of the two queries that are this lane's rows.
struct RowStatistics {
  float lses[2], deltas[2];

  __device__ RowStatistics(const Strip<kQueries>& strip, int first_query) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      int query = first_query + Fragment<16, 16>::row(i);
      bool inside = query < strip.end;
      lses[i] = inside ? *strip.p.lse.at<float>(strip.batch, query, strip.head) : 0;
      deltas[i] = inside ? *strip.p.delta.at<float>(strip.batch, query, strip.head) : 0;
    }
  }

  __device__ float lse(int i, int) const { return lses[i]; }
  __device__ float delta(int i, int) const { return deltas[i]; }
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

  const SharedTile<Shape::kQueries, kDim> q{dynamic_shared_memory()};
  const SharedTile<Shape::kQueries, kDim> dout{q.end()};
  const SharedTile<kTile, kDim> k{dout.end()};
  const SharedTile<kTile, kDim> v{k.end()};
  const RowStatistics statistics(strip, query);
  Fragment<16, kDim> dq;

  int key = strip.next_tile<kGeneral>(head, strip.other_start, kTile);
  if (key < end) {
    q.template load<kThreads, kGeneral>(p, p.q, batch, head, strip.start, strip.end, p.dim);
    dout.template load<kThreads, kGeneral>(p, p.out, batch, head, strip.start, strip.end,
                                           p.value_dim);
    v.template load<kThreads, kGeneral>(p, p.v, batch, kv_head, key, end, p.value_dim);
  }
  while (key < end) {
    const ScoreTile<kQueries, kGeneral, 16, kTile> tile(strip, head, query, key);
    Fragment<16, kTile> s, ds;
    await_copies();
    __syncthreads();  // V has arrived, and every warp is done with K
    k.template load<kThreads, kGeneral>(p, p.k, batch, kv_head, key, end, p.dim);
    ds.template add_row_products<T>(dout, first_row, v);  // dP = dO Vᵀ

    await_copies();
    __syncthreads();  // K has arrived, and every warp is done with V
    key = strip.next_tile<kGeneral>(head, key + kTile, kTile);
    if (key < end) {
      v.template load<kThreads, kGeneral>(p, p.v, batch, kv_head, key, end, p.value_dim);
    }
    s.template add_row_products<T>(q, first_row, k);  // S = Q Kᵀ
    tile.differentiate(s, ds, statistics);
    dq.template add_weighted_rows<T>(ds, k);  // dQ += dS K
  }

  dq.for_each([&](int, int, float& x) { x *= p.scale; });
  store<T, kGeneral>({p.dq, batch, head, query, strip.end, 0, p.dim, (p.f32_results & kF32Dq) != 0,
                      p.accumulate != 0},
                     dq);
}

}  // namespace ulysses4j::ampere
