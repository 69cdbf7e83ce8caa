// The soft cap, ALiBi and dropout, for one pair of a query and a key.
#pragma once

#include "params.cuh"
#include "ptx.cuh"
#include "softmax.cuh"

namespace ulysses4j {

// small_tanh is valid where the square of its argument is below this.
constexpr float kSmallSquare = 0.25f;

// A minimax polynomial, whose relative error of 2e-8 is below that of rounding.
__device__ __forceinline__ float small_tanh(float x) {
  const float square = x * x;
  const float high = fmaf(square, fmaf(square, 0.017241487f, -0.053045493f), 0.13325879f);
  return __fmul_rn(x, fmaf(square, fmaf(square, high, -0.33333144f), 1));
}

// The instruction tanh.approx has only 11 correct bits. With a soft cap of 50, that would give
// errors of 2% in the attention weights.
__device__ __forceinline__ float accurate_tanh(float x) {
  return x * x < kSmallSquare ? small_tanh(x) : 1 - __fdividef(2, exp2_approx(2 * kLog2E * x) + 1);
}

// The query's position must include its segment's shift.
__device__ __forceinline__ float with_alibi(const Params& p, float score, float slope, int query,
                                            int key) {
  return fmaf(-slope, fabsf(static_cast<float>(query - key + p.near_diagonal) + p.far_diagonal),
              score);
}

// Computes the same dropout mask as Dropout.java, bit for bit.
class Dropout {
 public:
  __device__ Dropout(const Params& p, int batch, int head)
      : p_(p),
        queries_(mix(mix(mix(p.seed, 0), p.first_batch_row + batch), p.first_head + head)),
        keys_(mix(p.seed, 1)) {}

  // A pair's random number comes from a word of its query and a word of its key.
  __device__ uint64_t query_word(int query) const { return mix(queries_, p_.first_query + query); }
  __device__ uint64_t key_word(int key) const { return mix(keys_, p_.first_key + key); }

  // The order of the two words does not matter. The threshold must not be 0.
  __device__ bool keeps(uint64_t a, uint64_t b) const {
    uint32_t x = static_cast<uint32_t>(a ^ b) * 0x9e3779b1u;
    x = ((x ^ (x >> 16)) + static_cast<uint32_t>(a >> 32) + static_cast<uint32_t>(b >> 32)) *
        0x85ebca6bu;
    // The random number is the highest 24 bits.
    return (x ^ (x >> 13)) * 0xc2b2ae35u > (p_.dropout_threshold << 8) - 1;
  }

 private:
  __device__ static uint64_t mix(uint64_t state, uint64_t counter) {
    uint64_t z = state + (counter + 1) * 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
  }

  const Params& p_;
  uint64_t queries_, keys_;
};

}  // namespace ulysses4j
