// A matrix of 16-bit or f32 elements in shared memory, swizzled against bank conflicts.
#pragma once

#include "../params.cuh"
#include "../ptx.cuh"
#include "../tf32.cuh"

namespace ulysses4j::ampere {

__device__ __forceinline__ uint32_t dynamic_shared_memory() {
  extern __shared__ __align__(128) char memory[];
  return static_cast<uint32_t>(__cvta_generic_to_shared(memory));
}

// Rows are cut into chunks of 16 bytes, and a chunk's index is XORed with bits of the row's index.
// ldmatrix reads the same chunk of eight consecutive rows, and the XOR spreads those over all 32
// banks.
template <int kRows, int kColumns, typename T = uint16_t>
struct SharedTile {
  static constexpr int kWidth = kColumns, kElementBytes = sizeof(T);
  static constexpr int kRowBytes = kElementBytes * kColumns;
  static constexpr int kChunks = kRowBytes / 16, kChunkColumns = kColumns / kChunks;
  static constexpr int kLine = 128 / kElementBytes;  // the columns after which the swizzle repeats
  static constexpr int kBytes = kRows * kRowBytes;
  static_assert(kRows % 16 == 0 && kColumns >= 16 && (kColumns & (kColumns - 1)) == 0);

  uint32_t base;  // a multiple of 128

  __device__ uint32_t end() const { return base + kBytes; }

  // Returns a view of the columns from kLine on.
  __device__ SharedTile next_line() const { return {base + 128}; }

  __device__ uint32_t address(int row, int column) const {
    constexpr int kPeriod = kChunks < 8 ? kChunks : 8;
    unsigned swizzle = static_cast<unsigned>(row) / (8 / kPeriod) % kPeriod;
    return base + row * kRowBytes + ((column * kElementBytes) ^ (swizzle * 16));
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
        if constexpr (kIsF32<T>) {
          copy_4_async(address(row, column), from.at<T>(batch, start + row, head) + column, wanted);
        } else {
          uint16_t element = wanted ? from.at<uint16_t>(batch, start + row, head)[column] : 0;
          store_shared(address(row, column), element);
        }
      }
      return;
    }
    constexpr int kStep = kThreads / kChunks;
    static_assert(kThreads % kChunks == 0 && kRows % kStep == 0);
    int row = threadIdx.x / kChunks;
    int column = threadIdx.x % kChunks * kChunkColumns;
    int rows_left = column < dim ? end - start - row : 0;
    const char* source = from.at(batch, row, head) + kElementBytes * column;
    // A loop over tiles then holds this one pointer in registers, and not each of its parts.
    asm("" : "+l"(source));
    source += start * from.token_stride;
#pragma unroll
    for (int i = 0; i < kRows; i += kStep) {
      copy_16_async(address(row + i % 8, column) + i / 8 * 8 * kRowBytes, source, i < rows_left);
      source += kStep * from.token_stride;
    }
  }

  // These load the 16 x 16 submatrix at a row and a column, both multiples of 16, as an A or B
  // operand of mma.

  __device__ auto a(int row, int column) const {
    return operand([&](int depth) { return down_first<false>(row, column + depth); });
  }

  // In f32, the rows are in the order that Fragment::a needs.
  __device__ auto b(int row, int column) const {
    if constexpr (kIsF32<T>) {
      return operand([&](int depth) { return row_pairs(row + depth, column); });
    } else {
      return down_first<true>(row, column);
    }
  }

  __device__ Operand a_transposed(int row, int column) const {
    static_assert(!kIsF32<T>, "ldmatrix transposes only 16-bit elements");
    return across_first<true>(row, column);
  }

  __device__ auto b_transposed(int row, int column) const {
    return operand([&](int depth) { return across_first<false>(row, column + depth); });
  }

 private:
  // load(depth) fills four registers, which in f32 hold only half of an operand's depth.
  template <typename Load>
  __device__ static auto operand(Load load) {
    if constexpr (kIsF32<T>) {
      return Tf32Operand{load(0), load(8)};
    } else {
      return load(0);
    }
  }

  // Loads 8 x 16 floats. Lane 4g + t gets rows 2t and 2t + 1 of columns g and g + 8. The swizzle
  // puts the four rows that one instruction reads in different banks.
  __device__ Operand row_pairs(int row, int column) const {
    Operand x;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t origin = address(lane() % 4 * 2 + i % 2, lane() / 4);
      x.r[i] = load_shared_word(moved(origin, row, column + i / 2 * 8));
    }
    return x;
  }

  template <bool kTranspose>
  __device__ Operand down_first(int row, int column) const {
    return load_matrices<kTranspose>(
        moved(address(lane() % 16, lane() / 16 * kChunkColumns), row, column));
  }

  template <bool kTranspose>
  __device__ Operand across_first(int row, int column) const {
    return load_matrices<kTranspose>(
        moved(address(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2 * kChunkColumns), row, column));
  }

  // Moves an address by multiples of 8 rows and of two chunks. It is written so that everything but
  // the XOR folds into the instruction's constant offset.
  __device__ static uint32_t moved(uint32_t origin, int row, int column) {
    return (origin ^ (column % kLine * kElementBytes)) + column / kLine * 128 + row * kRowBytes;
  }
};

}  // namespace ulysses4j::ampere
