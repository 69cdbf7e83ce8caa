// The online softmax of one row, updated tile by tile. Scores are passed unscaled, together with
// the `scale` that turns them into logits.
#pragma once

#include <cmath>

#include "ptx.cuh"

namespace ulysses4j {

constexpr float kLog2E = 1.442695f;

// While a row's maximum or lse, in base 2, is below this magnitude, a weight's exponent may be
// computed with one fused multiply-add. The rounding error of the scaled maximum is then no worse
// than that of a score. Far above this limit, the error would overflow the weight.
constexpr float kLargestFused = 256;

// kWidth adjacent lanes share the row.
template <int kWidth>
class OnlineSoftmax {
 public:
  struct Result {
    float lse, factor;
  };

  // Updates the row's maximum with this lane's largest score of a tile. Returns the factor by which
  // the output so far must be rescaled.
  __device__ float update_max(float tile_max, float scale) {
    return raise_max(max_of_lanes<kWidth>(tile_max), scale);
  }

  // As update_max, for a score that all the row's lanes have.
  __device__ float raise_max(float score, float scale) {
    float old = max_;
    max_ = fmaxf(old, score);
    float rescale = exp_from_max(old, scale);
    sum_ *= rescale;
    return rescale;
  }

  // Returns a score's weight relative to the maximum, and adds it to the row's sum.
  __device__ float exponentiate(float score, float scale) {
    return add_to_sum(exp_from_max(score, scale));
  }

  // The value to subtract from scores. It is 0 until the row sees a key, since -inf - -inf is NaN.
  __device__ float max_or_zero() const { return max_ == -INFINITY ? 0 : max_; }

  __device__ float max() const { return max_; }

  __device__ void divide_sum(float divisor) { sum_ /= divisor; }

  __device__ float add_to_sum(float weight) {
    sum_ += weight;
    return weight;
  }

  // Returns the row's lse, and the factor that normalises its output. `sink` is the logit of the
  // head's attention sink, or -inf without one.
  __device__ Result finish(float sink, float scale) const {
    float sum = sum_of_lanes<kWidth>(sum_);
    if (sum == 0) return {sink, 0};
    float max = __fmul_rn(max_, scale);
    float lse = max + logf(sum);
    if (sink == -INFINITY) return {lse, 1 / sum};
    return {fmaxf(lse, sink) + log1pf(expf(-fabsf(lse - sink))), 1 / (sum + expf(sink - max))};
  }

 private:
  // Subtracts before it scales. In a fused multiply-add, the rounding error of the scaled maximum
  // would overflow the result for huge scores.
  __device__ float exp_from_max(float score, float scale) const {
    return exp2_approx((score - max_or_zero()) * (scale * kLog2E));
  }

  float max_ = -INFINITY;
  float sum_ = 0;
};

// How to merge two results of one row, over different keys: the weights of their outputs, and the
// merged lse.
struct MergeWeights {
  float first = 1, second = 0, lse;

  __device__ MergeWeights(float first_lse, float second_lse) : lse(first_lse) {
    if (second_lse == -INFINITY) return;
    const float ratio = expf(-fabsf(first_lse - second_lse)), larger = 1 / (1 + ratio);
    first = first_lse > second_lse ? larger : ratio * larger;
    second = first_lse > second_lse ? ratio * larger : larger;
    lse = fmaxf(first_lse, second_lse) + log1pf(ratio);
  }
};

// Returns the logarithm of a normalised weight, for the backward pass. A row that sees no key has
// an lse of -inf, which is replaced by +inf to give -inf and not NaN. The scaled score is rounded
// as it was in the forward pass, so the result is never above 0.
__device__ __forceinline__ float minus_lse(float score, float scale, float lse) {
  return __fmul_rn(score, scale) - (lse == -INFINITY ? INFINITY : lse);
}

__device__ __forceinline__ float weight_from_lse(float score, float scale, float lse) {
  return exp2_approx(minus_lse(score, scale, lse) * kLog2E);
}

}  // namespace ulysses4j
