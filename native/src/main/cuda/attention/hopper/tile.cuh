// Matrices of 16-bit elements in the layouts that TMA and wgmma need, and their products.
#pragma once

#include "wgmma.cuh"

namespace ulysses4j::hopper {

constexpr int kLineBytes = 128;
constexpr int kPanelColumns = kLineBytes / 2;
constexpr int kSwizzleBytes = 8 * kLineBytes;

// A matrix in shared memory. It is stored as consecutive panels of 64 columns, each with the
// 128-byte swizzle.
template <int kTileRows, int kColumns>
struct Tile {
  static constexpr int kRows = kTileRows;
  static constexpr int kPanels = kColumns / kPanelColumns;
  static constexpr int kPanelBytes = kRows * kLineBytes;
  static constexpr int kBytes = kPanels * kPanelBytes;
  static_assert(kRows % 16 == 0 && kRows <= 256 && kColumns % kPanelColumns == 0);

  uint32_t base;  // a multiple of kSwizzleBytes

  __device__ Tile from(int row, int panel = 0) const {
    return {base + panel * kPanelBytes + row * kLineBytes};
  }

  // The wgmma descriptor of 16 columns from this one on, for a product that sums over columns.
  __device__ uint64_t columns(int column) const {
    return descriptor(column / kPanelColumns * kPanelBytes + column % kPanelColumns * 2);
  }

  // The wgmma descriptor of 16 rows from this one on, for a product that sums over rows.
  __device__ uint64_t rows(int row) const { return descriptor(row * kLineBytes); }

  __device__ void load(const TensorMap& map, RowCoords coords, Mbarrier landed) const {
#pragma unroll
    for (int i = 0; i < kPanels; ++i) {
      tma_load(base + i * kPanelBytes, map, coords, i * kPanelColumns, landed);
    }
  }

  // One warp clears the rows from this one on.
  __device__ void clear_from(int row) const {
#pragma unroll 1
    for (int at = row * kLineBytes + lane() * 16; at < kPanelBytes; at += kLanes * 16) {
#pragma unroll
      for (int i = 0; i < kPanels; ++i) store_shared_quad(base + i * kPanelBytes + at, {});
    }
  }

  // One warp stores or reads 16 x 16 elements of the tile's first 16 rows.
  __device__ void store(int column, const Operand& x) const { store_matrices(lane_row(column), x); }
  __device__ Operand read(int column) const { return load_matrices<false>(lane_row(column)); }

 private:
  __device__ uint32_t lane_row(int column) const {
    uint32_t origin = base + lane() % 16 * kLineBytes + ((lane() / 16 ^ lane() % 8) * 16);
    return (origin ^ (column % kPanelColumns * 2)) + column / kPanelColumns * kPanelBytes;
  }

  // A descriptor holds, in units of 16 bytes, the start address, the stride between panels, and the
  // stride between groups of eight rows.
  __device__ uint64_t descriptor(int offset) const {
    constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
    uint32_t low = (base >> 4 & 0x3FFF) + (offset >> 4) + (kPanelBytes >> 4 << 16);
    return kSwizzle128 | uint64_t{kSwizzleBytes >> 4} << 32 | low;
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

  template <typename Shape>
  __device__ void store_in(Shape tile) const {
#pragma unroll
    for (int i = 0; i < kColumns / 16; ++i) tile.store(16 * i, parts[i]);
  }
};

// Each function below starts one asynchronous group of wgmma instructions, and await_products waits
// for it. Y may have more rows than a product uses: start_row_products uses as many as D has
// columns, and start_weighted_rows as many as W has columns.

// D = X Yᵀ, for the first 64 rows of X.
template <typename T, int kRows, int kColumns, int kDepth, int kYRows>
__device__ __forceinline__ void start_row_products(Fragment<16, kColumns>& d, Tile<kRows, kDepth> x,
                                                   Tile<kYRows, kDepth> y) {
  fence_registers();
#pragma unroll
  for (int k = 0; k < kDepth; k += 16) multiply<T, false>(d, x.columns(k), y.columns(k), k > 0);
  commit_products();
}

template <typename T, int kDepth, int kYRows>
__device__ __forceinline__ void start_row_products(Fragment<16, 64>& d,
                                                   const RegisterTile<T, kDepth>& x,
                                                   Tile<kYRows, kDepth> y) {
  fence_registers();
#pragma unroll
  for (int k = 0; k < kDepth; k += 16) multiply<T>(d, x.parts[k / 16], y.columns(k), k > 0);
  commit_products();
}

// D = Xᵀ Y, for the first kDepth rows and the first panel of each.
template <typename T, int kDepth, typename X, typename Y>
__device__ __forceinline__ void start_column_products(Fragment<16, kPanelColumns>& d, X x, Y y) {
  fence_registers();
#pragma unroll
  for (int k = 0; k < kDepth; k += 16) multiply<T, true>(d, x.rows(k), y.rows(k), k > 0);
  commit_products();
}

// D += W Y.
template <typename T, int kColumns, int kDepth, int kYRows>
__device__ __forceinline__ void start_weighted_rows(Fragment<16, kColumns>& d,
                                                    const RegisterTile<T, kDepth>& w,
                                                    Tile<kYRows, kColumns> y) {
  pin_registers(d);
  fence_registers();
#pragma unroll
  for (int k = 0; k < kDepth; k += 16) add_product<T>(d, w.parts[k / 16], y.rows(k));
  commit_products();
}

}  // namespace ulysses4j::hopper
