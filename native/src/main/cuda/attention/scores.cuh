// Applies the scale, soft cap, ALiBi, masks and dropout to one warp's tile of Q Kᵀ. The tile's rows
// are the strip's own side: queries in the forward pass, and keys in the backward pass. The plain
// kernels (kGeneral is false) apply only the causal, window and document masks.
#pragma once

#include "fragment.cuh"
#include "mask.cuh"
#include "options.cuh"
#include "softmax.cuh"

namespace ulysses4j {

// The scale that the softmax must still apply. The general kernels have already scaled the scores.
template <bool kGeneral>
__device__ __forceinline__ float deferred_scale(const Params& p) {
  return kGeneral ? 1 : p.scale;
}

template <Side kOwn, bool kGeneral, int kRows, int kColumns>
class ScoreTile {
 public:
  using Tile = Fragment<kRows, kColumns>;
  static_assert(!kGeneral || Tile::kLaneRows * Tile::kLaneColumns <= 32, "one dropout bit each");

  __device__ ScoreTile(const Strip<kOwn>& strip, int head, int own, int other)
      : p_(strip.p), strip_(strip), head_(head), own_(own), other_(other) {}

  // Turns the products Q Kᵀ into scores. Masked pairs become -inf.
  __device__ __forceinline__ void score(Tile& s) const {
    score(s, [](int, int, float) {});
  }

  // Zeroes the dropped weights. The caller multiplies the final output by 1 / (1 - dropout).
  // Applied here, that factor would be rounded to 16 bits, which would bias every row's largest
  // weight in the same direction.
  __device__ __forceinline__ void drop_out(Tile& weights) const {
    if (has_dropout()) drop(weights, kept_bits(weights), 1);
  }

  // The backward pass of the softmax. Turns the products in `s` into the weights P that multiplied
  // V in the forward pass, and turns `dp` from dP into dS. statistics.lse(i, j) and
  // statistics.delta(i, j) give those values for an element's query.
  template <typename Statistics>
  __device__ __forceinline__ void differentiate(Tile& s, Tile& dp, Statistics statistics) const {
    uint32_t kept = 0;
    if (has_dropout()) {
      kept = kept_bits(s);
      drop(dp, kept, p_.kept_factor);
    }
    dp.for_each([&](int i, int j, float& x) { x -= statistics.delta(i, j); });
    score(s, [&](int i, int j, float derivative) { dp(i, j) *= derivative; });
    s.for_each([&](int i, int j, float& x) {
      x = weight_from_lse(x, deferred_scale<kGeneral>(p_), statistics.lse(i, j));
      dp(i, j) *= x;
    });
    if (has_dropout()) drop(s, kept, p_.kept_factor);
  }

 private:
  __device__ int own(int i) const { return own_ + Tile::row(i); }
  __device__ int other(int j) const { return other_ + Tile::column(j); }
  __device__ int query(int i, int j) const { return kOwn == kQueries ? own(i) : other(j); }
  __device__ int key(int i, int j) const { return kOwn == kQueries ? other(j) : own(i); }
  __device__ bool has_dropout() const { return kGeneral && p_.dropout_threshold != 0; }

  template <typename OnCap>
  __device__ __forceinline__ void score(Tile& s, OnCap on_cap) const {
    if (kGeneral && p_.softcap != 0) {
      s.for_each([&](int i, int j, float& x) {
        Capped result = capped(p_, x);
        x = result.score;
        on_cap(i, j, result.derivative);
      });
    } else if (kGeneral) {
      s.for_each([&](int, int, float& x) { x = __fmul_rn(x, p_.scale); });
    }
    if (kGeneral && p_.slopes != nullptr) {
      float slope = p_.slopes[head_];
      s.for_each(
          [&](int i, int j, float& x) { x = with_alibi(p_, x, slope, query(i, j), key(i, j)); });
    }
    if (!strip_.covers(own_, kRows, other_, kColumns)) {
      s.for_each([&](int i, int j, float& x) {
        // Measured from the lane's first column, an element's offset is a compile-time constant.
        int offset = j / 2 * 8 + j % 2;
        int first = strip_.first_seen(own(i)) - other(0);
        int end = max(strip_.end_seen(own(i)), 0) - other(0);
        x = offset >= first && offset < end ? x : -INFINITY;
      });
    }
    if (kGeneral && p_.blocks != nullptr) {
      s.for_each([&](int i, int j, float& x) {
        int inside_own = min(own(i), strip_.end - 1);
        int inside_other = min(other(j), strip_.other_end - 1);
        x = strip_.block_mask_allows(head_, inside_own, inside_other) ? x : -INFINITY;
      });
    }
  }

  __device__ __forceinline__ uint32_t kept_bits(Tile& tile) const {
    Dropout dropout(p_, strip_.batch, head_);
    uint32_t bits = 0;
    tile.for_each([&](int i, int j, float&) {
      bits |= uint32_t{dropout.keeps(query(i, j), key(i, j))} << (i * Tile::kLaneColumns + j);
    });
    return bits;
  }

  __device__ __forceinline__ void drop(Tile& tile, uint32_t kept, float factor) const {
    tile.for_each([&](int i, int j, float& x) {
      x = (kept >> (i * Tile::kLaneColumns + j)) & 1 ? x * factor : 0;
    });
  }

  const Params& p_;
  const Strip<kOwn>& strip_;
  int head_, own_, other_;
};

}  // namespace ulysses4j
