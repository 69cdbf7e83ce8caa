// Matrix products whose operands stream through two stages of shared memory, because whole tiles
// would not fit sm_86. One stage loads while the other is in use.
#pragma once

#include "tiles.cuh"

namespace ulysses4j::wide {

// A warp's part of a strip's result: 16 columns of each panel, in half of the rows. So the warps
// have equal work at any head dim.
template <int kDim>
struct Sums {
  static constexpr int kRows = 32, kColumns = 16, kPanels = kDim / kPanel;
  using Part = Fragment<kRows, kColumns>;

  Part parts[kPanels];

  __device__ static int first_row() { return warp() % 2 * kRows; }
  __device__ static int first_column() { return warp() / 2 * kColumns; }

  // Calls visit(part, column) for the panels that start before `dim`, and leaves the sums
  // undefined. The parts move through the first one's registers, so `visit` is compiled only once.
  template <typename Visit>
  __device__ __forceinline__ void drain(int dim, Visit visit) {
#pragma unroll 1
    for (int column = 0; column < dim; column += kPanel) {
      visit(parts[0], column + first_column());
#pragma unroll
      for (int i = 1; i < kPanels; ++i) parts[i - 1] = parts[i];
    }
  }
};

// A product's first operands must be loading when it is called, and it calls load_next() to start
// those of the next product. All of the block's threads must make the same calls.
template <typename T, int kDim>
class StreamedProducts {
  // For X Yᵀ, a stage holds some columns of all the rows of X and Y.
  using Columns = ampere::SharedTile<kTile, 256 / sizeof(T), T>;
  // For W Y, it holds all the panels of some rows of Y.
  static constexpr int kSliceRows = 64 / sizeof(T);
  using Slice = ampere::SharedTile<kSliceRows, kPanel, T>;
  static constexpr int kStageBytes = Sums<kDim>::kPanels * Slice::kBytes;
  static_assert(2 * Columns::kBytes <= kStageBytes);

 public:
  static constexpr int kBytes = 2 * kStageBytes;

  __device__ StreamedProducts(const Params& p, uint32_t stages) : p_(p), stages_(stages) {}

  __device__ __forceinline__ void load_row_products(const Tokens& x, const Tokens& y,
                                                    int column = 0) const {
    const Columns first{loading_stage()};
    x.load<kThreads, true>(p_, first, 0, column);
    y.load<kThreads, true>(p_, Columns{first.end()}, 0, column);
  }

  // Adds the part of X Yᵀ at this row and column to s, in the warps that take part.
  template <int kColumns, typename LoadNext>
  __device__ __forceinline__ void add_row_products(Fragment<16, kColumns>& s, bool takes_part,
                                                   int first_row, int first_column, const Tokens& x,
                                                   const Tokens& y, LoadNext load_next) {
#pragma unroll 1
    for (int column = 0; column < x.dim; column += Columns::kWidth) {
      Columns left{await_stage()}, right{left.end()};
      const int end = min(x.dim, column + Columns::kWidth);
      if (end < x.dim) {
        load_row_products(x, y, end);
      } else {
        load_next();
      }
      if (!takes_part) continue;
#pragma unroll 1
      for (int d = column; d < end; d += Columns::kLine) {
        s.template add_product<T, Columns::kLine>(
            [&](int, int k) { return left.a(first_row, k); },
            [&](int k, int n) { return right.b_transposed(first_column + n, k); });
        left = left.next_line();
        right = right.next_line();
      }
    }
  }

  __device__ __forceinline__ void load_weighted_rows(const Tokens& y, int row = 0) const {
    Slice slice{loading_stage()};
#pragma unroll 1
    for (int column = 0; column < y.dim; column += kPanel, slice = {slice.end()}) {
      y.load<kThreads, true>(p_, slice, row, column);
    }
  }

  // Adds W Y to the sums. It first waits for all warps, so that it sees the weights and whatever
  // else they have stored, and then calls prepare().
  template <typename Prepare, typename LoadNext>
  __device__ __forceinline__ void add_weighted_rows(Sums<kDim>& sums, const SharedWeights<T>& w,
                                                    const Tokens& y, Prepare prepare,
                                                    LoadNext load_next) {
#pragma unroll 1
    for (int row = 0; row < kTile; row += kSliceRows) {
      const uint32_t stage = await_stage();
      if (row + kSliceRows < kTile) {
        load_weighted_rows(y, row + kSliceRows);
      } else {
        load_next();
      }
      if (row == 0) prepare();
      decltype(w.a(0, 0)) left[sums.kRows / 16][kSliceRows / 16];
#pragma unroll
      for (int m = 0; m < sums.kRows; m += 16) {
#pragma unroll
        for (int k = 0; k < kSliceRows; k += 16) {
          left[m / 16][k / 16] = w.a(sums.first_row() + m, row + k);
        }
      }
#pragma unroll
      for (int i = 0; i < sums.kPanels; ++i) {
        if (i * kPanel >= y.dim) break;
        const Slice slice{stage};
        sums.parts[i].template add_product<T, kSliceRows>(
            [&](int m, int k) { return left[m / 16][k / 16]; },
            // A panel follows the one before it as further rows would.
            [&](int k, int) { return slice.b(i * kSliceRows + k, sums.first_column()); });
      }
    }
  }

 private:
  __device__ uint32_t loading_stage() const { return stages_ + loading_offset_; }

  // Returns the stage that was loading. The next load goes to the other one.
  __device__ __forceinline__ uint32_t await_stage() {
    await_copies();
    __syncthreads();  // this stage has arrived, and every warp is done with the other
    const uint32_t arrived = loading_stage();
    loading_offset_ = kStageBytes - loading_offset_;
    return arrived;
  }

  const Params& p_;
  uint32_t stages_, loading_offset_ = 0;
};

}  // namespace ulysses4j::wide
