// Applies the soft cap, the biases and dropout to one warp's tile of Q Kᵀ. The tile's rows are the
// strip's own side: queries in the forward pass, and keys in the backward pass. Only the general
// kernels have these options.
#pragma once

#include "fragment.cuh"
#include "options.cuh"
#include "softmax.cuh"
#include "strip.cuh"
#include "terms.cuh"

namespace ulysses4j {

// kExact keeps f32's accuracy, for f32 inputs.
template <Side kOwn, bool kGeneral, int kRows, int kColumns, bool kExact = false>
class ScoreTile {
 public:
  using Tile = Fragment<kRows, kColumns>;

  // The tile's first row is token `own`, and its first column is token `other`.
  __device__ ScoreTile(const Strip<kOwn>& strip, int head, int own, int other)
      : p_(strip.p),
        batch_(strip.batch),
        head_(head),
        own_(own),
        other_(other),
        shift_(strip.shift) {}

  // Turns the products Q Kᵀ into scores, which the softmax must still multiply by deferred_scale.
  __device__ __forceinline__ void score(Tile& s) const {
    score(s, [](int, int, float) {});
  }

  // Zeroes the dropped weights. The caller multiplies the final output by 1 / (1 - dropout).
  // Applied here, that factor would be rounded to 16 bits, which would bias every row's largest
  // weight in the same direction.
  __device__ __forceinline__ void drop_out(Tile& weights) const {
    if (!has_dropout()) return;
    for_each_dropout([&](int i, int j, bool kept) { weights(i, j) = kept ? weights(i, j) : 0; });
  }

  // Returns a bit for each of the lane's elements that dropout keeps, for `differentiate`.
  __device__ __forceinline__ uint32_t kept_bits() const {
    static_assert(!kGeneral || Tile::kLaneRows * Tile::kLaneColumns <= 32);
    uint32_t bits = 0;
    if (has_dropout()) {
      for_each_dropout([&](int i, int j, bool kept) { bits |= kept ? bit(i, j) : 0; });
    }
    return bits;
  }

  // The backward pass of the softmax. Turns the products in `s` into the weights P that multiplied
  // V in the forward pass, and turns `dp` from dP into dS. mask() must mask `s`.
  // statistics.lses()(i, j) and statistics.deltas()(i, j) are those of an element's query. With
  // kOfBias, dS is the gradient of what is added after the soft cap.
  template <bool kOfBias = false, typename Statistics, typename Mask>
  __device__ __forceinline__ void differentiate(Tile& s, Tile& dp, uint32_t kept,
                                                const Statistics& statistics, Mask mask) const {
    if (has_dropout()) drop(dp, kept);
    const auto deltas = statistics.deltas();
    dp.for_each([&](int i, int j, float& x) { x -= deltas(i, j); });
    score(s, [&](int i, int j, float t) {
      if (!kOfBias) dp(i, j) *= fmaf(-t, t, 1);
    });
    mask();
    const auto lses = statistics.lses();
    s.for_each([&](int i, int j, float& x) {
      x = weight_from_lse(x, p_.deferred_scale, lses(i, j));
      // In 3xTF32, the forward pass may have rounded a score differently. With huge logits, that
      // could make a weight infinite. fminf would hide a NaN.
      if (kExact && x > 1) x = 1;
      dp(i, j) *= x;
    });
    if (has_dropout()) drop(s, kept);
  }

 private:
  __device__ int own(int i) const { return own_ + Tile::row(i); }
  __device__ int other(int j) const { return other_ + Tile::column(j); }
  __device__ int query(int i, int j) const { return kOwn == kQueries ? own(i) : other(j); }
  __device__ int key(int i, int j) const { return kOwn == kQueries ? other(j) : own(i); }
  __device__ bool has_dropout() const { return kGeneral && p_.dropout_threshold != 0; }
  __device__ static uint32_t bit(int i, int j) { return 1u << (i * Tile::kLaneColumns + j) % 32; }

  // Calls on_cap(i, j, t) with each element's tanh, if there is a soft cap.
  template <typename OnCap>
  __device__ __forceinline__ void score(Tile& s, OnCap on_cap) const {
    if (!kGeneral) return;
    if (p_.cap_scale != 0) {
      cap(s);
      s.for_each(on_cap);
    }
    if (p_.early_scale != 1) {
      s.for_each([&](int, int, float& x) { x = __fmul_rn(x, p_.early_scale); });
    }
    if (p_.slopes != nullptr) {
      const float slope = p_.slopes[head_];
      s.for_each([&](int i, int j, float& x) {
        x = with_alibi(p_, x, slope, query(i, j) + shift_, key(i, j));
      });
    }
#pragma unroll 1
    for (int i = 0; i < p_.masks.term_count; ++i) {
      add_term<kOwn>(s, p_, p_.masks.terms[i], batch_, head_, own_, other_);
    }
  }

  // Logits are seldom above half the cap. If none of the warp's is, the polynomial alone will do.
  // Both branches give an element the same bits.
  __device__ __forceinline__ void cap(Tile& s) const {
    if (kExact) return s.for_each([&](int, int, float& x) { x = tanhf(x * p_.cap_scale); });
    float largest[2] = {};
    s.for_each([&](int, int j, float& x) {
      x = __fmul_rn(x, p_.cap_scale);
      largest[j % 2] = fmaxf(largest[j % 2], fabsf(x));
    });
    const float bound = fmaxf(largest[0], largest[1]);
    if (__all_sync(kAllLanes, bound * bound < kSmallSquare)) {
      s.for_each([](int, int, float& x) { x = small_tanh(x); });
    } else {
      s.for_each([](int, int, float& x) { x = accurate_tanh(x); });
    }
  }

  // Calls visit(i, j, kept) for each element. Eight lanes have the same columns, so each computes
  // the words of one column in eight.
  template <typename Visit>
  __device__ __forceinline__ void for_each_dropout(Visit visit) const {
    const Dropout dropout(p_, batch_, head_);
    const auto word = [&](Side side, int token) {
      return side == kQueries ? dropout.query_word(token) : dropout.key_word(token);
    };
    uint64_t rows[Tile::kLaneRows], mine = 0;
#pragma unroll
    for (int i = 0; i < Tile::kLaneRows; ++i) rows[i] = word(kOwn, own(i));
#pragma unroll
    for (int j = 0; j < Tile::kLaneColumns; ++j) {
      if (j % 8 == 0) mine = word(kOwn == kQueries ? kKeys : kQueries, other(j + lane() / 4));
      const uint64_t column = __shfl_sync(kAllLanes, mine, j % 8 * 4 + lane() % 4);
#pragma unroll
      for (int i = 0; i < Tile::kLaneRows; ++i) visit(i, j, dropout.keeps(rows[i], column));
    }
  }

  __device__ __forceinline__ void drop(Tile& tile, uint32_t kept) const {
    tile.for_each([&](int i, int j, float& x) { x = kept & bit(i, j) ? x * p_.kept_factor : 0; });
  }

  const Params& p_;
  int batch_, head_, own_, other_, shift_;
};

// One float for each of a tile's columns, read from shared memory into the lanes that hold them.
template <int kColumns>
struct ColumnValues {
  float2 pairs[kColumns / 8];

  __device__ explicit ColumnValues(uint32_t shared) {
#pragma unroll
    for (int n = 0; n < kColumns / 8; ++n) {
      pairs[n] = load_shared_pair(shared + (lane() % 4 * 2 + 8 * n) * sizeof(float));
    }
  }

  __device__ float operator()(int, int j) const { return j % 2 ? pairs[j / 2].y : pairs[j / 2].x; }
};

// The addresses in shared memory of the lse and delta of the queries that are a tile's columns.
template <int kColumns>
struct ColumnStatistics {
  uint32_t lses_at, deltas_at;

  __device__ ColumnValues<kColumns> lses() const { return ColumnValues<kColumns>(lses_at); }
  __device__ ColumnValues<kColumns> deltas() const { return ColumnValues<kColumns>(deltas_at); }
};

}  // namespace ulysses4j
