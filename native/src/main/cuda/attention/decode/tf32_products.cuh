// A warp's two matrix products on f32 or int8 tiles, at f32's accuracy. They have the methods of
// HalfProducts.
//
// A warp has only 8 rows. Their high tf32 parts are rows 0 to 7 of mma's A operand, and their low
// parts are rows 8 to 15, so one mma multiplies both.
//
// The order of the channels does not matter to a product, so each lane takes those that it can read
// without a bank conflict.
#pragma once

#include "../tf32.cuh"
#include "kv_tile.cuh"

namespace ulysses4j::decode {

// Returns the A operand of which this lane has these two elements.
__device__ __forceinline__ Operand split_operand(float first, float second) {
  const Tf32Parts a(first), b(second);
  return {a.high, a.low, b.high, b.low};
}

// The product of a split operand.
struct SplitSum {
  float c[4] = {};

  // For a B operand that tf32 holds exactly.
  __device__ void add_exact(const Operand& a, float b0, float b1) {
    mma_tf32(c, a, __float_as_uint(b0), __float_as_uint(b1));
  }

  __device__ void add(const Operand& a, float b0, float b1) {
    const Tf32Parts first(b0), second(b1);
    mma_tf32(c, a, first.low, second.low);
    mma_tf32(c, a, first.high, second.high);
  }

  // Returns the first or the second of this lane's two columns.
  __device__ float operator[](int j) const { return c[j] + c[j + 2]; }
};

// Scores in the layout of Fragment, with one row for each lane.
template <int kKeys>
struct RowScores {
  float x[kKeys / 4] = {};

  __device__ float& operator()(int, int j) { return x[j]; }
};

template <typename Tile>
class F32Products {
  static constexpr int kDim = Tile::kDim, kKeys = Tile::kKeys;

 public:
  static constexpr int kRows = 8;
  static constexpr int kPitch = kDim + 4;
  using Scores = RowScores<kKeys>;

  __device__ static float tanh(float x) { return tanhf(x); }

  // A lane has every fourth channel.
  __device__ __forceinline__ void load_query(const DecodeParams& p, int, const char* row,
                                             int first) {
    auto element = [&](int d) {
      return first + d < p.dim ? reinterpret_cast<const float*>(row)[first + d] : 0;
    };
#pragma unroll
    for (int n = 0; n < kDim / 8; ++n) {
      q_[n] = split_operand(element(8 * n + lane() % 4), element(8 * n + 4 + lane() % 4));
    }
  }

  __device__ __forceinline__ Scores multiply_keys(const Tile& tile) const {
    Scores s;
#pragma unroll
    for (int d = 0; d < kDim; d += 16) {
#pragma unroll
      for (int key = 0; key < kKeys; key += 8) {
        const Operand k =
            load_matrices<false>(tile.address(kKeySide, lane() % 8, lane() / 8 * 16, key, 4 * d));
        SplitSum sum;
        sum.add(q_[d / 8], __uint_as_float(k.r[0]), __uint_as_float(k.r[1]));
        sum.add(q_[d / 8 + 1], __uint_as_float(k.r[2]), __uint_as_float(k.r[3]));
        s.x[key / 4] += sum[0];
        s.x[key / 4 + 1] += sum[1];
      }
    }
    return s;
  }

  // Of every 32 channels, a lane reads four adjacent ones of V, and gets eight of the output.
  __device__ __forceinline__ void add_values(const Tile& tile, Scores& weights,
                                             const float (&rescale)[1]) {
#pragma unroll
    for (int d = 0; d < kDim; d += 32) {
      SplitSum sums[4];
#pragma unroll
      for (int key = 0; key < kKeys; key += 8) {
        const Operand a = split_operand(weights.x[key / 4], weights.x[key / 4 + 1]);
        auto values = [&](int row) {
          return shared_at<float4>(tile.address(kValueSide, row, lane() / 4 * 16, key, 4 * d));
        };
        const float4 even = values(lane() % 4 * 2), odd = values(lane() % 4 * 2 + 1);
        sums[0].add(a, even.x, odd.x);
        sums[1].add(a, even.y, odd.y);
        sums[2].add(a, even.z, odd.z);
        sums[3].add(a, even.w, odd.w);
      }
#pragma unroll
      for (int j = 0; j < 8; ++j)
        out_[d / 4 + j] = fmaf(out_[d / 4 + j], rescale[0], sums[j % 4][j / 4]);
    }
  }

  __device__ __forceinline__ void store_row(uint32_t row, int) const {
#pragma unroll
    for (int j = 0; j < kDim / 4; j += 4) {
      const int d = j / 8 * 32 + lane() % 4 * 8 + j % 8;
      shared_at<float4>(row + sizeof(float) * d) = {out_[j], out_[j + 1], out_[j + 2], out_[j + 3]};
    }
  }

 private:
  Operand q_[kDim / 8];
  float out_[kDim / 4] = {};
};

// An int8 element is scale * (center + step * code). Only the codes go to the tensor cores, which
// hold them exactly:
//
//   q · k = scale * (q · center + (q * step) · code)
//   P V   = center * sum(P * scale) + step * ((P * scale) code)
//
// Of every 16 channels, a lane has four adjacent ones, both of Q and of the output.
template <typename Tile>
class Int8Products {
  static constexpr int kDim = Tile::kDim, kKeys = Tile::kKeys;

 public:
  static constexpr int kRows = 8;
  static constexpr int kPitch = kDim + 16;
  using Scores = RowScores<kKeys>;

  __device__ static float tanh(float x) { return tanhf(x); }

  // The type is chosen outside the loop, so that all the loads are in flight together.
  __device__ __forceinline__ void load_query(const DecodeParams& p, int, const char* row,
                                             int first) {
    if (p.query_type == Element::kF32) {
      load_query(reinterpret_cast<const float*>(row) + first, p.dim - first);
    } else if (p.query_type == Element::kBf16) {
      load_query(reinterpret_cast<const bf16*>(row) + first, p.dim - first);
    } else {
      load_query(reinterpret_cast<const f16*>(row) + first, p.dim - first);
    }
  }

  __device__ __forceinline__ Scores multiply_keys(const Tile& tile) const {
    SplitSum sums[kKeys / 8];
    float centered = 0;
#pragma unroll
    for (int d = 0; d < kDim; d += 32) {
      Operand a[4];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float* q = q_ + d / 4 + 4 * half;
        const Grid grid(tile, kKeySide, d + 16 * half);
#pragma unroll
        for (int j = 0; j < 4; ++j) centered = fmaf(q[j], grid.centers[j], centered);
        a[2 * half] = split_operand(q[0] * grid.steps[0], q[1] * grid.steps[1]);
        a[2 * half + 1] = split_operand(q[2] * grid.steps[2], q[3] * grid.steps[3]);
      }
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        const Operand k = tile.matrix.b_transposed(tile.first_row(kKeySide) + key, d / 2);
#pragma unroll
        for (int m = 0; m < 4; ++m) {  // eight keys by 16 channels
          sums[key / 8 + m / 2].add_exact(a[m % 2 * 2], code(k.r[m], 0), code(k.r[m], 1));
          sums[key / 8 + m / 2].add_exact(a[m % 2 * 2 + 1], code(k.r[m], 2), code(k.r[m], 3));
        }
      }
    }
    centered = sum_of_lanes<4>(centered);
    Scores s;
#pragma unroll
    for (int j = 0; j < kKeys / 4; ++j) {
      s.x[j] = (sums[j / 2][j % 2] + centered) * scale(tile, kKeySide, j);
    }
    return s;
  }

  __device__ __forceinline__ void add_values(const Tile& tile, Scores& weights,
                                             const float (&rescale)[1]) {
    Operand a[kKeys / 8];
    float total = 0;
#pragma unroll
    for (int j = 0; j < kKeys / 4; j += 2) {
      const float even = weights.x[j] * scale(tile, kValueSide, j);
      const float odd = weights.x[j + 1] * scale(tile, kValueSide, j + 1);
      a[j / 2] = split_operand(even, odd);
      total += even + odd;
    }
    total = sum_of_lanes<4>(total);
#pragma unroll
    for (int d = 0; d < kDim; d += 32) {
      SplitSum sums[2][2];  // for each 16 channels, the even ones and the odd ones
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        const Operand v = tile.matrix.b(tile.first_row(kValueSide) + key, d / 2);
#pragma unroll
        for (int m = 0; m < 4; ++m) {  // a register has two channels of each of two keys
          sums[m / 2][0].add_exact(a[key / 8 + m % 2], code(v.r[m], 0), code(v.r[m], 2));
          sums[m / 2][1].add_exact(a[key / 8 + m % 2], code(v.r[m], 1), code(v.r[m], 3));
        }
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Grid grid(tile, kValueSide, d + 16 * half);
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          float& out = out_[d / 4 + 4 * half + j];
          out = fmaf(out, rescale[0],
                     fmaf(grid.steps[j], sums[half][j % 2][j / 2], grid.centers[j] * total));
        }
      }
    }
  }

  __device__ __forceinline__ void store_row(uint32_t row, int) const {
#pragma unroll
    for (int j = 0; j < kDim / 4; j += 4) {
      shared_at<float4>(row + sizeof(float) * channel(j)) = {out_[j], out_[j + 1], out_[j + 2],
                                                             out_[j + 3]};
    }
  }

 private:
  // This lane's part of the grids of the 16 channels from `first` on.
  struct Grid {
    float centers[4], steps[4];

    __device__ Grid(const Tile& tile, KvSide side, int first) {
      const uint32_t address = tile.grid(side) + sizeof(float) * channel(first / 4);
      const float4 c = shared_at<float4>(address);
      const float4 s = shared_at<float4>(address + Tile::kGridRowBytes);
      centers[0] = c.x, centers[1] = c.y, centers[2] = c.z, centers[3] = c.w;
      steps[0] = s.x, steps[1] = s.y, steps[2] = s.z, steps[3] = s.w;
    }
  };

  __device__ static int channel(int j) { return lane() % 4 * 4 + (j / 4 * 16 + j % 4); }

  // Returns a signed byte of a word. It puts the byte in the low bits of 2^23, because the
  // conversion instruction is too slow to keep up with the memory.
  __device__ static float code(uint32_t word, int byte) {
    return __uint_as_float(__byte_perm(word ^ 0x80808080, 0x4b000000, 0x7440 + byte)) -
           (0x1p23f + 128);
  }

  // Returns the scale of the token of this lane's j-th score.
  __device__ static float scale(const Tile& tile, KvSide side, int j) {
    const int token = lane() % 4 * 2 + (j / 2 * 8 + j % 2);
    const int half = tile.scales_start_odd(side) ^ j % 2;
    return __bfloat162float(shared_at<bf16>(tile.scale_words(side) + 4 * token + 2 * half));
  }

  template <typename T>
  __device__ __forceinline__ void load_query(const T* row, int dim) {
#pragma unroll
    for (int j = 0; j < kDim / 4; ++j) q_[j] = float(channel(j) < dim ? row[channel(j)] : T{});
  }

  float q_[kDim / 4];
  float out_[kDim / 4] = {};
};

}  // namespace ulysses4j::decode
