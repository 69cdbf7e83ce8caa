// The online softmax of a warp's rows, with lazy rescaling. A row's weights are relative to a
// reference score, which moves to the row's maximum only when a weight would otherwise reach 2⁸.
// Most tiles therefore need no shuffles, and no rescaling of the output.
#pragma once

#include "fragment.cuh"
#include "softmax.cuh"

namespace ulysses4j {

// The lse of each of a lane's rows, and the factor that normalises its output.
template <int kRows>
struct RowResults {
  OnlineSoftmax<4>::Result rows[kRows / 8];
};

// With kExact, the reference is always the row's maximum, and is subtracted before the scores are
// scaled. That keeps f32's accuracy.
template <int kRows, bool kExact = false>
class LazySoftmax {
 public:
  static constexpr int kLaneRows = kRows / 8;

  // What the output so far must be multiplied by, row by row.
  struct Rescaling {
    bool is_needed;  // the same in all lanes
    float factors[kLaneRows];

    template <int kColumns>
    __device__ __forceinline__ void apply_to(Fragment<kRows, kColumns>& out) const {
      if (is_needed) out.for_each([&](int i, int, float& x) { x *= factors[i]; });
    }
  };

  // Turns a tile's scores into weights. `scale` must be positive. A row's weights depend on its own
  // scores alone.
  template <int kColumns>
  __device__ __forceinline__ Rescaling absorb(Fragment<kRows, kColumns>& s, float scale) {
    float largest[kLaneRows], offsets[kLaneRows];
    Rescaling rescaling;
    bool all_fit = true;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      float chains[2] = {s(i, 0), s(i, 1)};
#pragma unroll
      for (int j = 2; j < s.kLaneColumns; ++j) chains[j % 2] = fmaxf(chains[j % 2], s(i, j));
      largest[i] = fmaxf(chains[0], chains[1]);
      all_fit &= exponent(i, largest[i], scale) < limit_;
      offsets[i] = offset(i, scale);
    }
    rescaling.is_needed = kExact || !__all_sync(kAllLanes, all_fit);
    if (rescaling.is_needed) move_references(s, scale, largest, offsets, rescaling.factors);
    s.for_each([&](int i, int, float& x) {
      x = rows_[i].add_to_sum(exp2_approx(fmaf(x, scale * kLog2E, -offsets[i])));
    });
    return rescaling;
  }

  __device__ __forceinline__ RowResults<kRows> finish(const Params& p, int head) const {
    const float sink = p.sinks == nullptr ? -INFINITY : p.sinks[head];
    RowResults<kRows> results;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      // The fused exponent gives the reference a weight just off 1. Rounding the weights to 16 bits
      // undoes that, so the sum must lose it too, or a row with one dominant key would be off.
      OnlineSoftmax<4> row = rows_[i];
      if (is_ordinary(i, p.deferred_scale)) {
        row.divide_sum(exp2_approx(exponent(i, row.max(), p.deferred_scale)));
      }
      results.rows[i] = row.finish(sink, p.deferred_scale);
      results.rows[i].factor *= p.kept_factor;
    }
    return results;
  }

 private:
  // f16 holds weights of up to 2⁸ with room to spare.
  static constexpr float kLargestExponent = 8;

  // A row's scaled reference, in base 2.
  __device__ float offset(int i, float scale) const { return rows_[i].max() * (scale * kLog2E); }

  __device__ float exponent(int i, float score, float scale) const {
    return fmaf(score, scale * kLog2E, -offset(i, scale));
  }

  // Whether a row has seen a key, and its logits are not huge (see kLargestFused).
  __device__ bool is_ordinary(int i, float scale) const {
    return !kExact && fabsf(offset(i, scale)) < kLargestFused;
  }

  template <int kColumns>
  __device__ __forceinline__ void move_references(Fragment<kRows, kColumns>& s, float scale,
                                                  const float (&largest)[kLaneRows],
                                                  float (&offsets)[kLaneRows],
                                                  float (&factors)[kLaneRows]) {
    limit_ = kLargestExponent;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const float row_max = max_of_lanes<4>(largest[i]);
      const bool stays = is_ordinary(i, scale) && exponent(i, row_max, scale) < kLargestExponent;
      factors[i] = rows_[i].raise_max(stays ? -INFINITY : row_max, scale);
      offsets[i] = is_ordinary(i, scale) ? offset(i, scale) : 0;
      if (!is_ordinary(i, scale)) limit_ = -INFINITY;
    }
    // The other rows have their maximum subtracted before their scores are scaled.
    if (kExact || __any_sync(kAllLanes, limit_ < 0)) {
      s.for_each(
          [&](int i, int, float& x) { x -= is_ordinary(i, scale) ? 0 : rows_[i].max_or_zero(); });
    }
  }

  OnlineSoftmax<4> rows_[kLaneRows];
  // The exponents that need no new reference lie below this. None do while one of this lane's rows
  // is not ordinary.
  float limit_ = -INFINITY;
};

}  // namespace ulysses4j
