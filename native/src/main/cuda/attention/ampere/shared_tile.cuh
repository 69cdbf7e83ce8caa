// A matrix of 16-bit elements in shared memory, swizzled against bank conflicts.
#pragma once

#include "../params.cuh"
#include "../ptx.cuh"

namespace ulysses4j::ampere {

__device__ __forceinline__ uint32_t dynamic_shared_memory() {
  extern __shared__ __align__(128) char memory[];
  return static_cast<uint32_t>(__cvta_generic_to_shared(memory));
}

// Rows are cut into chunks of 16 bytes, and a chunk's index is XORed with bits of the row's index.
// ldmatrix reads the same chunk of eight consecutive rows, and the XOR spreads those over all 32
// banks.
template <int kRows, int kColumns>
struct SharedTile {
  static constexpr int kRowBytes = 2 * kColumns;
  static constexpr int kChunks = kColumns / 8;
  static constexpr int kBytes = kRows * kRowBytes;
  static_assert(kRows % 16 == 0 && kColumns >= 16 && (kColumns & (kColumns - 1)) == 0);

  uint32_t base;  // a multiple of 128

  __device__ uint32_t end() const { return base + kBytes; }

  __device__ uint32_t address(int row, int column) const {
    constexpr int kPeriod = kChunks < 8 ? kChunks : 8;
    unsigned swizzle = static_cast<unsigned>(row) / (8 / kPeriod) % kPeriod;
    return base + row * kRowBytes + ((column * 2) ^ (swizzle * 16));
  }

  // Starts loading the tokens from `start` up to `end`. The remaining rows, and the columns from
  // `dim` on, are filled with zeros.
  template <int kThreads, bool kGeneral>
  __device__ void load(const Params& p, const Rows& from, int batch, int head, int start, int end,
                       int dim) const {
    if (kGeneral && !p.aligned) {
#pragma unroll 1
      for (unsigned i = threadIdx.x; i < kRows * kColumns; i += kThreads) {
        int row = i / kColumns;
        int column = i % kColumns;
        bool wanted = start + row < end && column < dim;
        uint16_t element = wanted ? from.at<uint16_t>(batch, start + row, head)[column] : 0;
        store_shared(address(row, column), element);
      }
      return;
    }
    constexpr int kStep = kThreads / kChunks;
    static_assert(kThreads % kChunks == 0 && kRows % kStep == 0);
    int row = threadIdx.x / kChunks;
    int column = threadIdx.x % kChunks * 8;
    int rows_left = column < dim ? end - start - row : 0;
    const char* source = from.at(batch, start, head) + (row * from.token_stride + 2 * column);
#pragma unroll
    for (int i = 0; i < kRows; i += kStep) {
      copy_16_async(address(row + i % 8, column) + i / 8 * 8 * kRowBytes, source, i < rows_left);
      source += kStep * from.token_stride;
    }
  }

  // These load the 16 x 16 submatrix at a row and a column, both multiples of 16, as an A or B
  // operand of mma.

  __device__ Operand a(int row, int column) const { return down_first<false>(row, column); }
  __device__ Operand b(int row, int column) const { return down_first<true>(row, column); }
  __device__ Operand a_transposed(int row, int column) const {
    return across_first<true>(row, column);
  }
  __device__ Operand b_transposed(int row, int column) const {
    return across_first<false>(row, column);
  }

 private:
  template <bool kTranspose>
  __device__ Operand down_first(int row, int column) const {
    return load_matrices<kTranspose>(moved(address(lane() % 16, lane() / 16 * 8), row, column));
  }

  template <bool kTranspose>
  __device__ Operand across_first(int row, int column) const {
    return load_matrices<kTranspose>(
        moved(address(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2 * 8), row, column));
  }

  // Moves an address by whole submatrices. It is written so that everything but the XOR folds into
  // the instruction's constant offset.
  __device__ static uint32_t moved(uint32_t origin, int row, int column) {
    return (origin ^ (column % 64 * 2)) + column / 64 * 128 + row * kRowBytes;
  }
};

}  // namespace ulysses4j::ampere
