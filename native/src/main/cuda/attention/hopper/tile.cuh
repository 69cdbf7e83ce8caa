// Matrices of 16-bit elements in the layouts that TMA and wgmma need, and their products.
#pragma once

#include "cluster.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

namespace ulysses4j::hopper {

// Returns the columns of the widest panel that divides this many.
constexpr int widest_panel(int columns) {
  return columns % 64 == 0 ? 64 : columns % 32 == 0 ? 32 : 16;
}

template <typename Shape>
struct Transposed {
  Shape tile;
};

// A matrix in shared memory. It is stored as consecutive panels of kPanel columns. A row of a panel
// is a line of 128, 64 or 32 bytes, and the panel has the swizzle of that width.
template <int kTileRows, int kColumns, int kPanel = widest_panel(kColumns)>
struct Tile {
  static constexpr int kRows = kTileRows, kPanelColumns = kPanel;
  static constexpr int kPanels = kColumns / kPanel;
  static constexpr int kLineBytes = 2 * kPanel;
  static constexpr int kPanelBytes = kRows * kLineBytes;
  static constexpr int kBytes = kPanels * kPanelBytes;
  static_assert(kRows % 16 == 0 && kRows <= 256 && kColumns % kPanel == 0);

  // The tile starts `offset` bytes into the block's shared memory, which starts at `origin`. Both
  // are multiples of eight lines. Keeping them apart makes descriptors cheaper to compute.
  uint32_t origin, offset;

  __device__ uint32_t base() const { return origin + offset; }

  // `row` must be a multiple of 8, and `column` the first of a panel.
  __device__ Tile from(int row, unsigned column = 0) const {
    return {origin, offset + column / kPanel * kPanelBytes + row * kLineBytes};
  }

  __device__ Transposed<Tile> transposed() const { return {*this}; }

  // The wgmma descriptor of 16 columns from this one on, for a product that sums over columns.
  __device__ uint64_t columns(int column) const {
    return descriptor(column / kPanel * kPanelBytes + column % kPanel * 2);
  }

  // The wgmma descriptor of 16 rows from this one on, for a product that sums over rows.
  __device__ uint64_t rows(int row) const { return descriptor(row * kLineBytes); }

  // Calls visit(address, column) for each panel. A panel is one box of the tensor's map.
  template <typename Visit>
  __device__ __forceinline__ void for_each_panel(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kPanels; ++i) visit(base() + i * kPanelBytes, i * kPanel);
  }

  // One warp clears the rows from `start` up to `end`.
  __device__ void clear(int start, int end) const {
#pragma unroll 1
    for (int at = start * kLineBytes + lane() * 16; at < end * kLineBytes; at += kLanes * 16) {
      for_each_panel([&](uint32_t panel, int) { store_shared_quad(panel + at, {}); });
    }
  }

  // One warp stores or reads 16 x 16 elements of the tile's first 16 rows.
  __device__ void store(int column, const Operand& x) const { store_matrices(lane_row(column), x); }
  __device__ Operand read(int column) const { return load_matrices<false>(lane_row(column)); }

 private:
  __device__ uint32_t lane_row(int column) const {
    const unsigned line = threadIdx.x % 16 * kLineBytes, swizzle = line / 128 % (kLineBytes / 16);
    const uint32_t first = base() + line + (threadIdx.x / 16 % 2 ^ swizzle) * 16;
    return (first ^ (column % kPanel * 2)) + column / kPanel * kPanelBytes;
  }

  // A descriptor holds the swizzle and, in units of 16 bytes, the start address, the stride between
  // panels, and the stride between groups of eight rows.
  __device__ uint64_t descriptor(int bytes) const {
    constexpr uint64_t kSwizzle = kPanel == 64 ? 1 : kPanel == 32 ? 2 : 3;
    uint32_t low = (origin >> 4 & 0x3FFF) + (offset >> 4) + (bytes >> 4) + (kPanelBytes >> 4 << 16);
    return kSwizzle << 62 | uint64_t{8 * kLineBytes >> 4} << 32 | low;
  }
};

// A warp's 16 rows of a matrix in registers, rounded to T, for use as a product's left operand.
template <typename T, int kColumns>
struct RegisterTile {
  Operand parts[kColumns / 16];

  __device__ explicit RegisterTile(const Fragment<16, kColumns>& x) {
#pragma unroll
    for (int i = 0; i < kColumns / 16; ++i) {
      parts[i] = x.template a<T>(0, 16 * i);
#pragma unroll
      for (uint32_t& word : parts[i].r) asm volatile("" : "+r"(word)::"memory");
    }
  }

  template <int kRows>
  __device__ explicit RegisterTile(Tile<kRows, kColumns> tile) {
#pragma unroll
    for (int i = 0; i < kColumns / 16; ++i) parts[i] = tile.read(16 * i);
  }

  __device__ const Operand& columns(int column) const { return parts[column / 16]; }

  template <typename Shape>
  __device__ void store_in(Shape tile) const {
#pragma unroll
    for (int i = 0; i < kColumns / 16; ++i) tile.store(16 * i, parts[i]);
  }
};

template <typename X>
constexpr bool kIsTransposed = false;
template <typename Shape>
constexpr bool kIsTransposed<Transposed<Shape>> = true;

template <typename T, int kDepth, int kColumns, typename A, typename B>
__device__ __forceinline__ void start_group(Fragment<16, kColumns>& d, const A& a, const B& b,
                                            bool adds) {
  fence_registers();
#pragma unroll
  for (int k = 0; k < kDepth; k += 16) {
    if constexpr (kIsTransposed<A>) {
      multiply<T, 1, 1>(d, a.tile.rows(k), b.rows(k), adds || k > 0);
    } else if constexpr (kIsTransposed<B>) {
      multiply<T, 0, 0>(d, a.columns(k), b.tile.columns(k), adds || k > 0);
    } else {
      multiply<T, 0, 1>(d, a.columns(k), b.rows(k), adds || k > 0);
    }
  }
  commit_products();
}

// Each of these starts one asynchronous group of wgmma instructions, and await_products waits for
// it. They use A's first 64 rows and kDepth columns, and as many columns of B as D has. A is a
// Tile or a RegisterTile, B is a Tile, and either may instead be a transposed Tile.

// D = A B.
template <typename T, int kDepth, int kColumns, typename A, typename B>
__device__ __forceinline__ void start_product(Fragment<16, kColumns>& d, const A& a, const B& b) {
  start_group<T, kDepth>(d, a, b, false);
}

// D += A B.
template <typename T, int kDepth, int kColumns, typename A, typename B>
__device__ __forceinline__ void start_adding_product(Fragment<16, kColumns>& d, const A& a,
                                                     const B& b) {
  pin_registers(d);
  start_group<T, kDepth>(d, a, b, true);
}

}  // namespace ulysses4j::hopper
