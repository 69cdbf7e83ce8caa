// The backward pass at wide head dims. A block's registers hold only one gradient of its strip, so
// each gradient takes a sweep of its own over the other side. No sweep needs atomics.
//
//   gradient  strip    products
//   dV        keys     Sᵀ = K Qᵀ,                dV += Pᵀ dO
//   dK        keys     Sᵀ = K Qᵀ, dPᵀ = V dOᵀ,   dK += dSᵀ Q
//   dQ        queries  S = Q Kᵀ,  dP = dO Vᵀ,    dQ += dS K
#pragma once

#include "../mask.cuh"
#include "../scores.cuh"
#include "../store.cuh"
#include "../tile_list.cuh"
#include "streamed_products.cuh"

namespace ulysses4j::wide {

template <typename T, int kDim>
constexpr int kBackwardBytes = StreamedProducts<T, kDim>::kBytes + sizeof(SharedWeights<T>);

// The lse and delta of the queries of a warp's scores, read from global memory.
template <Side kOwn, typename Scores>
struct QueryStatistics {
  const Params& p;
  int batch, head, start, end;

  __device__ auto lses() const { return values(p.lse); }
  __device__ auto deltas() const { return values(p.delta); }

 private:
  __device__ auto values(const Rows& from) const {
    return [this, &from](int i, int j) {
      const int query = start + (kOwn == kQueries ? Scores::row(i) : Scores::column(j));
      return query < end ? *from.at<float>(batch, query, head) : 0;
    };
  }
};

// Adds one query head's share of a gradient to the sums: that of dV if `of_values` is set, and
// otherwise that of dQ or dK.
template <typename T, int kDim, Side kOwn>
__device__ __forceinline__ void sweep(Sums<kDim>& sums, StreamedProducts<T, kDim>& products,
                                      SharedWeights<T>& weights, const Strip<kOwn>& strip, int head,
                                      int kv_head, bool of_values) {
  using Scores = Fragment<16, kTile / 2>;
  constexpr bool kByKeys = kOwn == kKeys;
  const Params& p = strip.p;
  const int batch = strip.batch;
  const int first_row = warp() % 4 * 16, first_column = warp() / 4 * (kTile / 2);
  const auto of_strip = [&](const Rows& rows, int dim) {
    return Tokens{rows, batch, strip.head, strip.start, strip.end, dim};
  };
  const auto of_tile = [&](const Rows& rows, int dim, int start) {
    return Tokens{rows, batch, kByKeys ? head : kv_head, start, strip.other_end, dim};
  };
  const Tokens own_qk = of_strip(kByKeys ? p.k : p.q, p.dim);
  const Tokens own_values = of_strip(kByKeys ? p.v : p.out, p.value_dim);
  const auto tile_qk = [&](int start) { return of_tile(kByKeys ? p.q : p.k, p.dim, start); };

  TileCursor<kTile, true> cursor(strip, head);
  const auto load_tile = [&] {
    if (!cursor.has_ended()) products.load_row_products(own_qk, tile_qk(cursor.start(strip)));
  };
  load_tile();
  while (!cursor.has_ended()) {
    const int start = cursor.start(strip);
    const Tokens tile_values = of_tile(kByKeys ? p.out : p.v, p.value_dim, start);
    const Tokens weighted = of_values ? tile_values : tile_qk(start);
    Scores s, ds;
    products.add_row_products(s, true, first_row, first_column, own_qk, tile_qk(start), [&] {
      if (of_values) return products.load_weighted_rows(weighted);
      products.load_row_products(own_values, tile_values);
    });
    if (!of_values) {
      products.add_row_products(ds, true, first_row, first_column, own_values, tile_values,
                                [&] { products.load_weighted_rows(weighted); });
    }

    const int own = strip.start + first_row, other = start + first_column;
    const QueryStatistics<kOwn, Scores> statistics{p, batch, head, kByKeys ? other : own,
                                                   kByKeys ? strip.other_end : strip.end};
    const ScoreTile<kOwn, true, 16, kTile / 2, kIsF32<T>> tile(strip, head, own, other);
    tile.differentiate(s, ds, tile.kept_bits(), statistics,
                       [&] { mask_if_needed(s, strip, head, own, other, cursor.is_partial()); });
    if (of_values) ds = s;
    weights.store(first_row, first_column, ds);
    cursor.advance(strip, head);
    products.add_weighted_rows(sums, weights, weighted, [] {}, load_tile);
  }
}

// Computes dV and dK for a strip of keys, or dQ for a strip of queries.
template <typename T, int kDim, Side kOwn>
__device__ __forceinline__ void backward(const Params& p) {
  constexpr bool kByKeys = kOwn == kKeys;
  const Strip<kOwn> strip(p, kTile);
  if (kByKeys ? strip.has_no_work() : strip.is_empty()) return;
  const int kv_head = kByKeys ? strip.head : p.kv_head_of(strip.head);
  const int first_head = kByKeys ? p.first_head_of(kv_head) : strip.head;
  const int end_head = kByKeys ? p.first_head_of(kv_head + 1) : strip.head + 1;
  StreamedProducts<T, kDim> products(p, ampere::dynamic_shared_memory());
  auto& weights =
      shared_object<SharedWeights<T>>(ampere::dynamic_shared_memory() + products.kBytes);

#pragma unroll 1
  for (int gradient = 0; gradient < (kByKeys ? 2 : 1); ++gradient) {
    const bool of_values = gradient == 1;
    Sums<kDim> sums;
#pragma unroll 1
    for (int head = first_head; head < end_head; ++head) {
      sweep(sums, products, weights, strip, head, kv_head, of_values);
    }
    const Rows rows = of_values ? p.dv : kByKeys ? p.dk : p.dq;
    const bool is_f32 = p.f32_results & (of_values ? kF32Dv : kByKeys ? kF32Dk : kF32Dq);
    const int dim = of_values ? p.value_dim : p.dim, start = strip.start + sums.first_row();
    sums.drain(dim, [&](auto& part, int column) {
      write_gradient<T, false>(
          {rows, strip.batch, strip.head, start, strip.end, column, dim, is_f32}, part,
          of_values ? 1 : p.scale, p.accumulate);
    });
  }
}

}  // namespace ulysses4j::wide
