// An f32 matrix in a warp's registers, in the layout of mma's accumulators, with the matrix
// products that fill it and the functions that store it.
#pragma once

#include "params.cuh"
#include "ptx.cuh"

namespace ulysses4j {

// A lane holds two adjacent columns of every eight, in one row of every eight.
template <int kRows, int kColumns>
struct Fragment {
  static_assert(kRows % 16 == 0 && kColumns % 16 == 0);
  static constexpr int kLaneRows = kRows / 8;
  static constexpr int kLaneColumns = kColumns / 4;

  float tiles[kRows / 16][kColumns / 8][4] = {};

  // Maps this lane's i-th row and j-th column to a row and a column of the matrix.
  __device__ static int row(int i) { return lane() / 4 + i * 8; }
  __device__ static int column(int j) { return lane() % 4 * 2 + (j / 2 * 8 + j % 2); }
  __device__ float& operator()(int i, int j) { return tiles[i / 2][j / 2][i % 2 * 2 + j % 2]; }

  template <typename Visit>
  __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
#pragma unroll
      for (int j = 0; j < kLaneColumns; ++j) visit(i, j, (*this)(i, j));
    }
  }

  // Returns the 16 x 16 submatrix at this row and column as an A operand, rounded to T.
  // Accumulators and A operands have the same layout, so no data moves between lanes.
  template <typename T>
  __device__ Operand a(int row, int column) const {
    const auto& left = tiles[row / 16][column / 8];
    const auto& right = tiles[row / 16][column / 8 + 1];
    return {pack<T>(left[0], left[1]), pack<T>(left[2], left[3]), pack<T>(right[0], right[1]),
            pack<T>(right[2], right[3])};
  }

  // Adds A B, where a(row, k) and b(k, column) give the 16 x 16 operands.
  template <typename T, int kDepth, typename A, typename B>
  __device__ __forceinline__ void add_product(A a, B b) {
#pragma unroll
    for (int k = 0; k < kDepth; k += 16) {
      Operand left[kRows / 16];
#pragma unroll
      for (int m = 0; m < kRows / 16; ++m) left[m] = a(16 * m, k);
#pragma unroll
      for (int n = 0; n < kColumns / 8; n += 2) {
        Operand right = b(k, 8 * n);
#pragma unroll
        for (int m = 0; m < kRows / 16; ++m) {
          mma<T>(tiles[m][n], left[m], right.r[0], right.r[1]);
          mma<T>(tiles[m][n + 1], left[m], right.r[2], right.r[3]);
        }
      }
    }
  }

  // Adds X Yᵀ, for the rows of the shared tile X from first_row on.
  template <typename T, typename X, typename Y>
  __device__ __forceinline__ void add_row_products(const X& x, int first_row, const Y& y) {
    add_product<T, X::kChunks * 8>([&](int row, int k) { return x.a(first_row + row, k); },
                                   [&](int k, int column) { return y.b_transposed(column, k); });
  }

  // Adds W Y, for the columns of the shared tile Y from first_column on.
  template <typename T, int kDepth, typename Y>
  __device__ __forceinline__ void add_weighted_rows(const Fragment<kRows, kDepth>& w, const Y& y,
                                                    int first_column = 0) {
    add_product<T, kDepth>([&](int row, int k) { return w.template a<T>(row, k); },
                           [&](int k, int column) { return y.b(k, first_column + column); });
  }
};

// Where to store a fragment: its first row is token `start`, and its first column is `column`.
// Tokens from `end` on and columns from `dim` on are left out.
struct Destination {
  const Rows& rows;
  int batch, head, start, end, column, dim;
  bool is_f32, accumulate;
};

// Stores row i of each lane. The general kernels store one element at a time, which needs no
// alignment. The others store pairs.
template <typename T, bool kGeneral, int kRows, int kColumns>
__device__ __forceinline__ void store_row(const Destination& to, Fragment<kRows, kColumns>& x,
                                          int i) {
  int token = to.start + x.row(i);
  if (token >= to.end) return;
  int first = to.column + x.column(0);
  float* floats = to.rows.at<float>(to.batch, token, to.head) + first;
  T* halves = to.rows.at<T>(to.batch, token, to.head) + first;
#pragma unroll
  for (int j = 0; j < x.kLaneColumns; j += kGeneral ? 1 : 2) {
    int offset = j / 2 * 8 + j % 2;
    if (first + offset >= to.dim) continue;
    if constexpr (kGeneral) {
      if (to.is_f32) {
        floats[offset] = x(i, j) + (to.accumulate ? floats[offset] : 0);
      } else {
        halves[offset] = T(x(i, j));
      }
    } else if (to.is_f32) {
      auto& pair = *reinterpret_cast<float2*>(floats + offset);
      float2 old = to.accumulate ? pair : float2{};
      pair = {old.x + x(i, j), old.y + x(i, j + 1)};
    } else {
      *reinterpret_cast<uint32_t*>(halves + offset) = pack<T>(x(i, j), x(i, j + 1));
    }
  }
}

// Stores the whole fragment. This is a recursion because nvcc may decline to unroll a loop over
// long rows, which would move the fragment to local memory.
template <typename T, bool kGeneral, int i = 0, int kRows, int kColumns>
__device__ __forceinline__ void store(const Destination& to, Fragment<kRows, kColumns>& x) {
  store_row<T, kGeneral>(to, x, i);
  if constexpr (i + 1 < kRows / 8) store<T, kGeneral, i + 1>(to, x);
}

// Adds factor * x to an f32 tensor with atomics. The lanes of two neighbouring rows first swap an
// element, so that each instruction adds to whole 32-byte sectors.
template <int kRows, int kColumns>
__device__ __forceinline__ void add_atomically(const Destination& to, Fragment<kRows, kColumns>& x,
                                               float factor) {
  int odd = lane() / 4 % 2;
  int first = to.column + x.column(0) + odd;
#pragma unroll
  for (int i = 0; i < x.kLaneRows; ++i) {
    int token = to.start + x.row(i) - odd;
    float* upper = to.rows.at<float>(to.batch, token, to.head) + first;
    float* lower = to.rows.at<float>(to.batch, token + 1, to.head) + first;
#pragma unroll
    for (int j = 0; j < x.kLaneColumns; j += 2) {
      float swapped = __shfl_xor_sync(kAllLanes, odd ? x(i, j) : x(i, j + 1), 4);
      bool inside = first + 4 * j < to.dim;
      if (inside && token < to.end)
        add_atomically(upper + 4 * j, factor * (odd ? swapped : x(i, j)));
      if (inside && token + 1 < to.end) {
        add_atomically(lower + 4 * j, factor * (odd ? x(i, j + 1) : swapped));
      }
    }
  }
}

}  // namespace ulysses4j
