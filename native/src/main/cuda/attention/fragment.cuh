// An f32 matrix in a warp's registers, in the layout of mma's accumulators, with the matrix
// products that fill it.
#pragma once

#include "params.cuh"
#include "ptx.cuh"
#include "tf32.cuh"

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
  // Accumulators and A operands have the same layout, so no data moves between lanes. In f32 that
  // holds only if the depth is reordered: a lane's columns 2t and 2t + 1 stand for t and t + 4. The
  // B operand's rows must be in the same order.
  template <typename T>
  __device__ auto a(int row, int column) const {
    const auto& left = tiles[row / 16][column / 8];
    const auto& right = tiles[row / 16][column / 8 + 1];
    if constexpr (kIsF32<T>) {
      const auto bits = [](const float (&x)[4]) {
        return Operand{__float_as_uint(x[0]), __float_as_uint(x[2]), __float_as_uint(x[1]),
                       __float_as_uint(x[3])};
      };
      return Tf32Operand(bits(left), bits(right));
    } else {
      return Operand{pack<T>(left[0], left[1]), pack<T>(left[2], left[3]),
                     pack<T>(right[0], right[1]), pack<T>(right[2], right[3])};
    }
  }

  // Adds A B, where a(row, k) and b(k, column) give the 16 x 16 operands. It adds only the kCount
  // columns from `first` on.
  template <typename T, int kDepth, int kCount = kColumns, typename A, typename B>
  __device__ __forceinline__ void add_product(A a, B b, int first = 0) {
#pragma unroll
    for (int k = 0; k < kDepth; k += 16) {
      decltype(a(0, 0)) left[kRows / 16];
#pragma unroll
      for (int m = 0; m < kRows / 16; ++m) left[m] = a(16 * m, k);
#pragma unroll
      for (int n = first / 8; n < (first + kCount) / 8; n += 2) {
        const auto right = b(k, 8 * n);
#pragma unroll
        for (int m = 0; m < kRows / 16; ++m) {
          if constexpr (kIsF32<T>) {
            mma_3xtf32(tiles[m][n], left[m], right, 0);
            mma_3xtf32(tiles[m][n + 1], left[m], right, 1);
          } else {
            mma<T>(tiles[m][n], left[m], right.r[0], right.r[1]);
            mma<T>(tiles[m][n + 1], left[m], right.r[2], right.r[3]);
          }
        }
      }
    }
  }

  // In the next two products, the shared tiles hold zeros from column `dim` on. f32 takes 32
  // columns at a time, and skips the zeros. The branches also keep ptxas from loading so far ahead
  // that it runs out of registers.

  // Adds X Yᵀ, for the rows of the shared tile X from first_row on.
  template <typename T, typename X, typename Y>
  __device__ __forceinline__ void add_row_products(X x, int first_row, Y y, int dim = X::kWidth) {
    const auto a = [&](int row, int k) { return x.a(first_row + row, k); };
    const auto b = [&](int k, int column) { return y.b_transposed(column, k); };
    if constexpr (kIsF32<T>) {
#pragma unroll 1
      for (int d = 0; d < dim; d += X::kLine, x = x.next_line(), y = y.next_line()) {
        add_product<T, X::kLine>(a, b);
      }
    } else {
      add_product<T, X::kWidth>(a, b);
    }
  }

  // Adds W Y, for the columns of the shared tile Y from first_column on.
  template <typename T, int kDepth, typename Y>
  __device__ __forceinline__ void add_weighted_rows(const Fragment<kRows, kDepth>& w, const Y& y,
                                                    int first_column = 0, int dim = Y::kWidth) {
    constexpr int kStep = kIsF32<T> ? Y::kLine : kColumns;
#pragma unroll
    for (int d = 0; d < kColumns; d += kStep) {
      if (d > 0 && first_column + d >= dim) break;
      add_product<T, kDepth, kStep>(
          [&](int row, int k) { return w.template a<T>(row, k); },
          [&](int k, int column) { return y.b(k, first_column + column); }, d);
    }
  }
};

}  // namespace ulysses4j
