// The soft cap, ALiBi and dropout, for one pair of a query and a key.
#pragma once

#include "params.cuh"
#include "ptx.cuh"
#include "softmax.cuh"

namespace ulysses4j {

// The instruction tanh.approx has only 11 correct bits. With a soft cap of 50, that would give
// errors of 2% in the attention weights.
__device__ __forceinline__ float accurate_tanh(float x) {
  float square = x * x;
  float series = x * fmaf(square, fmaf(square, fmaf(square, -17.f / 315, 2.f / 15), -1.f / 3), 1);
  return square < 1.f / 64 ? series : 1 - __fdividef(2, exp2_approx(2 * kLog2E * x) + 1);
}

struct Capped {
  float score, derivative;
};

__device__ __forceinline__ Capped capped(const Params& p, float product) {
  float t = accurate_tanh(product * (p.scale / p.softcap));
  return {__fmul_rn(p.softcap, t), fmaf(-t, t, 1)};
}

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

  __device__ bool keeps(int query, int key) const {
    uint64_t a = mix(queries_, p_.first_query + query);
    uint64_t b = mix(keys_, p_.first_key + key);
    uint32_t x = static_cast<uint32_t>(a ^ b) * 0x9e3779b1u;
    x = ((x ^ (x >> 16)) + static_cast<uint32_t>(a >> 32) + static_cast<uint32_t>(b >> 32)) *
        0x85ebca6bu;
    return ((x ^ (x >> 13)) * 0xc2b2ae35u) >> 8 >= p_.dropout_threshold;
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
