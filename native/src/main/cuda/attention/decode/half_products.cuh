// A warp's two matrix products on bf16 or f16 tiles. It keeps 16 rows of Q and of the output in
// registers.
#pragma once

#include "../fragment.cuh"
#include "../options.cuh"
#include "kv_tile.cuh"

namespace ulysses4j::decode {

template <typename Tile>
class HalfProducts {
  using T = typename Tile::Stored;
  static constexpr int kDim = Tile::kDim, kKeys = Tile::kKeys;

 public:
  static constexpr int kRows = 16;
  // The floats from one row to the next with which store_row has no bank conflict.
  static constexpr int kPitch = kDim + 8;
  using Scores = Fragment<kRows, kKeys>;

  __device__ static float tanh(float x) { return accurate_tanh(x); }

  // Loads this lane's i-th row of Q, from a column on.
  __device__ __forceinline__ void load_query(const DecodeParams& p, int i, const char* row,
                                             int first) {
    auto element = [&](int d) -> uint32_t {
      return first + d < p.dim ? reinterpret_cast<const uint16_t*>(row)[first + d] : 0;
    };
#pragma unroll
    for (int n = 0; n < kDim / 8; ++n) {
      const int d = out_.column(2 * n);
      q_[n / 2].r[n % 2 * 2 + i] = element(d) | element(d + 1) << 16;
    }
  }

  // Returns Q Kᵀ.
  __device__ __forceinline__ Scores multiply_keys(const Tile& tile) const {
    Scores s;
    s.template add_product<T, kDim>([&](int, int k) { return q_[k / 16]; },
                                    [&](int k, int key) {
                                      return tile.matrix.b_transposed(
                                          tile.first_row(kKeySide) + key, k);
                                    });
    return s;
  }

  // O = O * rescale + P V. After the first tiles, a row's maximum seldom changes.
  __device__ __forceinline__ void add_values(const Tile& tile, Scores& weights,
                                             const float (&rescale)[2]) {
    if (__any_sync(kAllLanes, rescale[0] != 1 || rescale[1] != 1)) {
      out_.for_each([&](int i, int, float& x) { x *= rescale[i]; });
    }
    out_.template add_product<T, kKeys>(
        [&](int row, int key) { return weights.template a<T>(row, key); },
        [&](int key, int column) {
          return tile.matrix.b(tile.first_row(kValueSide) + key, column);
        });
  }

  // Stores this lane's i-th row of the output in shared memory.
  __device__ __forceinline__ void store_row(uint32_t row, int i) {
#pragma unroll
    for (int j = 0; j < out_.kLaneColumns; j += 2) {
      shared_at<float2>(row + sizeof(float) * out_.column(j)) = {out_(i, j), out_(i, j + 1)};
    }
  }

 private:
  Operand q_[kDim / 16];
  Fragment<kRows, kDim> out_;
};

}  // namespace ulysses4j::decode
