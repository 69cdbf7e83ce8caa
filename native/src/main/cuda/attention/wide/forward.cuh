// The forward pass at wide head dims, for sm_80 and later. A block works on a strip of queries.
#pragma once

#include "../tile_list.cuh"
#include "shared_softmax.cuh"
#include "streamed_products.cuh"

namespace ulysses4j::wide {

template <typename T, int kDim>
constexpr int kForwardBytes = StreamedProducts<T, kDim>::kBytes + SharedSoftmax<T>::kBytes;

template <typename T, int kDim>
__device__ __forceinline__ void forward(const Params& p) {
  const Strip<kQueries> strip(p, kTile);
  if (strip.has_no_work()) return;
  const int batch = strip.batch;
  const int head = strip.head;
  const int kv_head = p.kv_head_of(head);
  const Tokens q{p.q, batch, head, strip.start, strip.end, p.dim};
  const auto k = [&](int key) { return Tokens{p.k, batch, kv_head, key, strip.other_end, p.dim}; };

  StreamedProducts<T, kDim> products(p, ampere::dynamic_shared_memory());
  SharedSoftmax<T> softmax(strip, ampere::dynamic_shared_memory() + products.kBytes);
  Sums<kDim> out;

  TileCursor<kTile, true> cursor(strip, head);
  const auto load_tile = [&] {
    if (!cursor.has_ended()) products.load_row_products(q, k(cursor.start(strip)));
  };
  load_tile();
  while (!cursor.has_ended()) {
    const int key = cursor.start(strip);
    const Tokens v{p.v, batch, kv_head, key, strip.other_end, p.value_dim};
    Fragment<16, kTile> s;
    products.add_row_products(s, softmax.is_scorer(), softmax.first_row(), 0, q, k(key),
                              [&] { products.load_weighted_rows(v); });  // S = Q Kᵀ
    if (softmax.is_scorer()) softmax.absorb(s, key, cursor.is_partial());
    cursor.advance(strip, head);

    const auto rescale = [&] {
      const auto rescaling = softmax.template rescaling<out.kRows>(out.first_row());
#pragma unroll
      for (auto& part : out.parts) rescaling.apply_to(part);
    };
    products.add_weighted_rows(out, softmax.weights(), v, rescale, load_tile);  // O += P V
  }

  const auto factors = softmax.template finish<out.kRows>(out.first_row());
  const int query = strip.start + out.first_row();
  out.drain(p.value_dim, [&](auto& part, int column) {
    store<T, false>(finish_columns<false>(p, batch, head, query, strip.end, column, factors, part),
                    part);
  });
}

}  // namespace ulysses4j::wide
