// The forward pass at wide head dims on sm_90a, after FlashMLA. Q stays in shared memory, beside
// two buffers for K and V. The first warpgroup loads tiles, and the second computes their weights.
// Each then multiplies the weights by half of the columns of V.
//
// In latent attention, V is often a view of the first columns of K. Then it is not loaded, which
// halves the reads from L2, and K alternates between the buffers.
#pragma once

#include "../hopper/launch.cuh"
#include "../hopper/tile.cuh"
#include "../tile_list.cuh"
#include "shared_softmax.cuh"

namespace ulysses4j::wide {

template <int kDim>
using Buffer = hopper::Tile<kTile, kDim, kPanel>;

template <typename T, int kDim>
constexpr int kHopperForwardBytes = 3 * Buffer<kDim>::kBytes + SharedSoftmax<T>::kBytes;

// The first warpgroup starts loading the panels that hold any of the tokens' columns. A panel has
// the same swizzle for wgmma as for ldmatrix.
template <int kDim>
__device__ __forceinline__ void load_panels(const Params& p, Buffer<kDim> to, const Tokens& from) {
#pragma unroll 1
  for (int column = 0; column < from.dim; column += kPanel) {
    const ampere::SharedTile<kTile, kPanel> panel{to.from(0, column).base()};
    from.load<hopper::kGroupThreads, false>(p, panel, 0, column);
  }
}

// Waits for this thread's loads, and makes them visible to wgmma. A barrier must follow.
__device__ __forceinline__ void await_panels() {
  await_copies();
  hopper::fence_async_proxy();
}

__device__ __forceinline__ bool values_are_in_keys(const Params& p) {
  return p.v.base == p.k.base && p.value_dim <= p.dim && p.v.token_stride == p.k.token_stride &&
         (p.batch == 1 || p.v.batch_stride == p.k.batch_stride) &&
         (p.kv_heads == 1 || p.v.head_stride == p.k.head_stride);
}

// A warp's rows of the weights, as the left operand of wgmma.
struct RegisterWeights {
  Operand parts[kTile / 16];

  template <typename T>
  __device__ RegisterWeights(const SharedWeights<T>& weights, int first_row) {
#pragma unroll
    for (int i = 0; i < kTile / 16; ++i) parts[i] = weights.a(first_row, 16 * i);
  }

  __device__ const Operand& columns(int column) const { return parts[column / 16]; }
};

template <typename T, int kDim, int kValueDim>
__device__ __forceinline__ void hopper_forward(const Params& p) {
  const Strip<kQueries> strip(p, kTile);
  if (strip.has_no_work()) return;
  const int batch = strip.batch;
  const int head = strip.head;
  const int kv_head = p.kv_head_of(head);

  const Buffer<kDim> q{hopper::shared_memory(), 0};
  Buffer<kDim> k{q.origin, Buffer<kDim>::kBytes};
  const auto other_buffer = [&] { return Buffer<kDim>{q.origin, 3 * q.kBytes - k.offset}; };
  SharedSoftmax<T> softmax(strip, q.origin + 3 * q.kBytes);
  const bool is_loader = !softmax.is_scorer();
  const bool loads_v = !values_are_in_keys(p);
  const int first_row = softmax.first_row(), first_column = is_loader ? 0 : kValueDim / 2;
  Fragment<16, kValueDim / 2> out;

  TileCursor<kTile, true> cursor(strip, head);
  const auto load_k = [&](Buffer<kDim> to) {
    if (cursor.has_ended()) return;
    load_panels(p, to, {p.k, batch, kv_head, cursor.start(strip), strip.other_end, p.dim});
  };
  if (is_loader && !cursor.has_ended()) {
    load_panels(p, q, {p.q, batch, head, strip.start, strip.end, p.dim});
    load_k(k);
  }
  while (!cursor.has_ended()) {
    const int key = cursor.start(strip);
    const bool partial = cursor.is_partial();
    cursor.advance(strip, head);
    await_panels();
    __syncthreads();  // K has arrived, and every warp is done with the other buffer and the weights
    if (!is_loader) {
      Fragment<16, kTile> s;
#pragma unroll 1
      for (int d = 0; d < p.dim; d += kPanel) {  // S = Q Kᵀ
        hopper::start_adding_product<T, kPanel>(s, q.from(0, d), k.from(0, d).transposed());
      }
      hopper::await_products<0>(s);
      softmax.absorb(s, key, partial);
    } else if (loads_v) {
      load_panels(p, other_buffer(), {p.v, batch, kv_head, key, strip.other_end, p.value_dim});
      await_panels();
    } else {
      load_k(other_buffer());
    }

    __syncthreads();  // V and the weights have arrived, and the scorers are done with K
    softmax.template rescaling<16>(first_row).apply_to(out);
    const RegisterWeights weights(softmax.weights(), first_row);
    const Buffer<kDim> v = loads_v ? other_buffer() : k;
    hopper::start_adding_product<T, kTile>(out, weights, v.from(0, first_column));  // O += P V
    if (is_loader && loads_v) load_k(k);
    hopper::await_products<0>(out);
    if (!loads_v) k = other_buffer();
  }

  const auto factors = softmax.template finish<16>(first_row);
  const int query = strip.start + first_row;
  store<T, true>(finish_columns<true>(p, batch, head, query, strip.end, first_column, factors, out),
                 out);
}

}  // namespace ulysses4j::wide
