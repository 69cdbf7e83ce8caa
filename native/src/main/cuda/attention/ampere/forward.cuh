// The forward pass of FlashAttention-2 (Dao, 2023). A block works on a strip of queries, whose rows
// are divided among its warps. K and V have one shared-memory buffer each: V loads while K is in
// use, and the next K loads while V is in use.
#pragma once

#include "../mask.cuh"
#include "../output.cuh"
#include "../scores.cuh"
#include "../tile_list.cuh"
#include "shared_tile.cuh"

namespace ulysses4j::ampere {

template <typename T, int kDim, int kTileQueries, int kTileKeys>
struct ForwardShape {
  static constexpr int kQueries = kTileQueries, kKeys = kTileKeys;
  static constexpr int kThreads = 128;
  static constexpr int kWarpRows = kQueries / (kThreads / kLanes);
  // Q, K and V.
  static constexpr int kSharedBytes =
      SharedTile<kQueries, kDim, T>::kBytes + 2 * SharedTile<kKeys, kDim, T>::kBytes;
};

template <typename T, int kDim, bool kGeneral, typename Shape>
__device__ __forceinline__ void forward(const Params& p) {
  constexpr int kThreads = Shape::kThreads;
  constexpr int kRows = Shape::kWarpRows;
  constexpr int kTile = Shape::kKeys;

  const Strip<kQueries> strip(p, Shape::kQueries);
  if (strip.has_no_work()) return;
  const int batch = strip.batch;
  const int head = strip.head;
  const int kv_head = p.kv_head_of(head);
  const int first_row = warp() * kRows;
  const int query = strip.start + first_row;

  const SharedTile<Shape::kQueries, kDim, T> q{dynamic_shared_memory()};
  const SharedTile<kTile, kDim, T> k{q.end()};
  const SharedTile<kTile, kDim, T> v{k.end()};
  Fragment<kRows, kDim> out;
  LazySoftmax<kRows, kIsF32<T>> softmax;

  TileCursor<kTile, kGeneral> cursor(strip, head);
  const auto load_k = [&] {
    k.template load<kThreads, kGeneral>(p, p.k, batch, kv_head, cursor.start(strip),
                                        strip.other_end, p.dim);
  };
  if (!cursor.has_ended()) {
    q.template load<kThreads, kGeneral>(p, p.q, batch, head, strip.start, strip.end, p.dim);
    load_k();
  }
  while (!cursor.has_ended()) {
    const int key = cursor.start(strip);
    await_copies();
    __syncthreads();  // K has arrived, and every warp is done with V
    v.template load<kThreads, kGeneral>(p, p.v, batch, kv_head, key, strip.other_end, p.value_dim);
    Fragment<kRows, kTile> s;
    s.template add_row_products<T>(q, first_row, k, p.dim);  // S = Q Kᵀ
    const ScoreTile<kQueries, kGeneral, kRows, kTile, kIsF32<T>> tile(strip, head, query, key);
    tile.score(s);
    mask_if_needed(s, strip, head, query, key, cursor.is_partial());
    softmax.absorb(s, p.deferred_scale).apply_to(out);  // S becomes P
    cursor.advance(strip, head);

    await_copies();
    __syncthreads();  // V has arrived, and every warp is done with K
    if (!cursor.has_ended()) load_k();
    tile.drop_out(s);
    out.template add_weighted_rows<T>(s, v, 0, p.value_dim);  // O += P V
  }
  write_output<T, !kGeneral>(p, batch, head, query, strip.end, softmax.finish(p, head), out);
}

}  // namespace ulysses4j::ampere
