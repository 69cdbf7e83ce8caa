// The softmax of one row, as tiles of scores go by. A true score is a stored one times `unit`.
#pragma once

#include <cmath>

#include "ptx.cuh"

namespace ulysses4j {

constexpr float kLog2E = 1.442695f;

// Below this exponent, a weight's may be one multiply-add from a scaled maximum or lse. Their
// rounding is then no worse than a score's own; far above, it would overflow the weight.
constexpr float kLargestFused = 256;

// kWidth adjacent lanes share the row.
template <int kWidth>
class OnlineSoftmax {
 public:
  struct Result {
    float lse, factor;
  };

  // Takes this lane's largest score of a tile, and returns the factor on the earlier output.
  __device__ float raise(float tile_max, float unit) {
    float old = max_;
    max_ = fmaxf(old, max_of_lanes<kWidth>(tile_max));
    float rescale = relative(old, unit);
    sum_ *= rescale;
    return rescale;
  }

  __device__ float weigh(float score, float unit) { return count(relative(score, unit)); }

  // The score that has the weight 1. A row that has seen no key must not compute -inf - -inf.
  __device__ float reference() const { return max_ == -INFINITY ? 0 : max_; }

  __device__ float count(float weight) {
    sum_ += weight;
    return weight;
  }

  // Counts in the sink, which is -inf for none. The factor normalises the output.
  __device__ Result finish(float sink, float unit) const {
    float sum = sum_of_lanes<kWidth>(sum_);
    if (sum == 0) return {sink, 0};
    float max = __fmul_rn(max_, unit);
    float lse = max + logf(sum);
    if (sink == -INFINITY) return {lse, 1 / sum};
    return {fmaxf(lse, sink) + log1pf(expf(-fabsf(lse - sink))), 1 / (sum + expf(sink - max))};
  }

 private:
  // The difference comes first: fused with the factor, its error would overflow on huge scores.
  __device__ float relative(float score, float unit) const {
    return exp2_approx((score - reference()) * (unit * kLog2E));
  }

  float max_ = -INFINITY;
  float sum_ = 0;
};

// Recomputes a final weight. For a row that sees no key, +inf gives 0 where -inf would give NaN.
// The product is rounded, as the forward pass rounded it, so the exponent is never above 0.
__device__ __forceinline__ float final_weight(float score, float unit, float lse) {
  return exp2_approx((__fmul_rn(score, unit) - (lse == -INFINITY ? INFINITY : lse)) * kLog2E);
}

}  // namespace ulysses4j
