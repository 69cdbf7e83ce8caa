// The forward pass of FlashAttention-2 (Dao, 2023). A block works on a strip of queries, whose rows
// are divided among its warps. K and V have one shared-memory buffer each: V loads while K is in
// use, and the next K loads while V is in use.
#pragma once

#include "../scores.cuh"
#include "shared_tile.cuh"

namespace ulysses4j::ampere {

template <int kDim, int kTileQueries, int kTileKeys>
struct ForwardShape {
  static constexpr int kQueries = kTileQueries, kKeys = kTileKeys;
  static constexpr int kThreads = 128;
  static constexpr int kWarpRows = kQueries / (kThreads / kLanes);
  // Q, K and V.
  static constexpr int kSharedBytes =
      SharedTile<kQueries, kDim>::kBytes + 2 * SharedTile<kKeys, kDim>::kBytes;
};

template <typename T, int kDim, bool kGeneral, typename Shape>
__device__ __forceinline__ void forward(const Params& p) {
  constexpr int kThreads = Shape::kThreads;
  constexpr int kRows = Shape::kWarpRows;
  constexpr int kTile = Shape::kKeys;

  const Strip<kQueries> strip(p, Shape::kQueries);
  if (strip.is_empty()) return;
  const int batch = strip.batch;
  const int head = strip.head;
  const int kv_head = p.kv_head_of(head);
  const int first_row = warp() * kRows;
  const float scale = deferred_scale<kGeneral>(p);

  const SharedTile<Shape::kQueries, kDim> q{dynamic_shared_memory()};
  const SharedTile<kTile, kDim> k{q.end()};
  const SharedTile<kTile, kDim> v{k.end()};
  Fragment<kRows, kDim> out;
  OnlineSoftmax<4> softmax[kRows / 8];

  int key = strip.next_tile<kGeneral>(head, strip.other_start, kTile);
  if (key < strip.other_end) {
    q.template load<kThreads, kGeneral>(p, p.q, batch, head, strip.start, strip.end, p.dim);
    k.template load<kThreads, kGeneral>(p, p.k, batch, kv_head, key, strip.other_end, p.dim);
  }
  while (key < strip.other_end) {
    await_copies();
    __syncthreads();  // K has arrived, and every warp is done with V
    v.template load<kThreads, kGeneral>(p, p.v, batch, kv_head, key, strip.other_end, p.value_dim);
    Fragment<kRows, kTile> s;
    s.template add_row_products<T>(q, first_row, k);  // S = Q Kᵀ
    const ScoreTile<kQueries, kGeneral, kRows, kTile> tile(strip, head, strip.start + first_row,
                                                           key);
    tile.score(s);

    await_copies();
    __syncthreads();  // V has arrived, and every warp is done with K
    key = strip.next_tile<kGeneral>(head, key + kTile, kTile);
    if (key < strip.other_end) {
      k.template load<kThreads, kGeneral>(p, p.k, batch, kv_head, key, strip.other_end, p.dim);
    }
#pragma unroll
    for (int i = 0; i < s.kLaneRows; ++i) {  // S becomes P, and O is rescaled to the new maximum
      float tile_max = s(i, 0);
#pragma unroll
      for (int j = 1; j < s.kLaneColumns; ++j) tile_max = fmaxf(tile_max, s(i, j));
      float rescale = softmax[i].update_max(tile_max, scale);
#pragma unroll
      for (int j = 0; j < out.kLaneColumns; ++j) out(i, j) *= rescale;
#pragma unroll
      for (int j = 0; j < s.kLaneColumns; ++j) s(i, j) = softmax[i].exponentiate(s(i, j), scale);
    }
    tile.drop_out(s);
    out.template add_weighted_rows<T>(s, v);  // O += P V
  }

  const float sink = p.sinks == nullptr ? -INFINITY : p.sinks[head];
#pragma unroll
  for (int i = 0; i < out.kLaneRows; ++i) {
    auto result = softmax[i].finish(sink, scale);
    if (kGeneral) result.factor *= p.kept_factor;
#pragma unroll
    for (int j = 0; j < out.kLaneColumns; ++j) {
      out(i, j) = result.factor == 0 ? 0 : out(i, j) * result.factor;
    }
    int query = strip.start + first_row + out.row(i);
    if (query < strip.end && lane() % 4 == 0) *p.lse.at<float>(batch, query, head) = result.lse;
  }
  store<T, kGeneral>({p.out, batch, head, strip.start + first_row, strip.end, 0, p.value_dim,
                      (p.f32_results & kF32Out) != 0, false},
                     out);
}

}  // namespace ulysses4j::ampere
