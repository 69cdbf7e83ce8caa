// Sets the hidden pairs in one warp's tile of scores to -inf. Each mask gives a lane one word for
// each of its rows, with a bit for each of its columns, so an element costs a single select however
// many masks there are.
#pragma once

#include <cmath>

#include "fragment.cuh"
#include "strip.cuh"
#include "visibility.cuh"

namespace ulysses4j {

template <int kColumns>
using ColumnBits = std::conditional_t<(kColumns > 128), uint64_t, uint32_t>;

// Returns the bits of this lane's columns that lie before a column of the tile.
template <int kColumns>
__device__ __forceinline__ ColumnBits<kColumns> columns_before(int column) {
  using Bits = ColumnBits<kColumns>;
  const int offset = min(max(column, 0), kColumns) - lane() % 4 * 2;
  const int count = (offset >> 3) * 2 + min(offset & 7, 2);
  return count == 8 * sizeof(Bits) ? ~Bits{0} : (Bits{1} << count) - 1;
}

// Which of a lane's elements of a tile are visible. The tile's first row is token `own`, and its
// first column is token `other`. `partial` is what the strip's list of tiles says.
template <Side kOwn, int kRows, int kColumns>
class VisiblePairs {
 public:
  using Tile = Fragment<kRows, kColumns>;

  __device__ __forceinline__ VisiblePairs(const Strip<kOwn>& strip, int head, int own, int other,
                                          bool partial) {
#pragma unroll
    for (int i = 0; i < Tile::kLaneRows; ++i) {
      rows_[i] = columns_before<kColumns>(strip.end_seen(own + Tile::row(i)) - other) &
                 ~columns_before<kColumns>(strip.first_seen(own + Tile::row(i)) - other);
    }
    if (!partial) return;
    if constexpr (kOwn == kQueries) {
      hide_by_rows(strip, head, own, other);
    } else {
      hide_by_columns(strip, head, own, other);
    }
  }

  __device__ bool operator()(int i, int j) const { return rows_[i] >> j & 1; }

  __device__ __forceinline__ void apply_to(Tile& s) const {
    s.for_each([&](int i, int j, float& x) { x = (*this)(i, j) ? x : -INFINITY; });
  }

  __device__ void hide_row(int i) { rows_[i] = 0; }

  __device__ bool has_any() const {
    Bits any = 0;
#pragma unroll
    for (Bits row : rows_) any |= row;
    return any != 0;
  }

 private:
  using Bits = ColumnBits<kColumns>;

  // The rows are queries. Each of the four lanes that share a row asks for 32 of its keys.
  __device__ __forceinline__ void hide_by_rows(const Strip<kOwn>& strip, int head, int query,
                                               int key) {
    constexpr int kRounds = (kColumns + 127) / 128;
#pragma unroll 1
    for (int step = 0; step < kRounds * Tile::kLaneRows; ++step) {
      const int row = step / kRounds, column = step % kRounds * 128;
      const uint32_t mine = keys_shown(strip.p, strip.batch, head, query + Tile::row(row),
                                       key + column + lane() % 4 * 32);
      uint32_t hidden = 0;
#pragma unroll
      for (int word = 0; word < 4 && 32 * word < kColumns; ++word) {
        const uint32_t keys = ~__shfl_sync(kAllLanes, mine, word, 4);
        // The lane has two bits of each byte. The product gathers them in the highest byte.
        hidden |= (keys >> lane() % 4 * 2 & 0x03030303) * 0x01041040 >> 24 << 8 * word;
      }
#pragma unroll
      for (int i = 0; i < Tile::kLaneRows; ++i) {
        if (i == row) rows_[i] &= ~(Bits{hidden} << column / 4);
      }
    }
  }

  // The rows are keys. Each lane asks for all of them in one column, and passes them on.
  __device__ __forceinline__ void hide_by_columns(const Strip<kOwn>& strip, int head, int key,
                                                  int query) {
    static_assert(kRows <= 32);
#pragma unroll 1
    for (int column = 0; column < kColumns; column += kLanes) {
      const uint32_t mine = keys_shown(strip.p, strip.batch, head, query + column + lane(), key);
      uint32_t hidden = 0;  // a byte for each of the lane's rows
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        hidden |= (~__shfl_sync(kAllLanes, mine, Tile::column(j)) >> lane() / 4 & 0x01010101) << j;
      }
#pragma unroll
      for (int i = 0; i < Tile::kLaneRows; ++i) {
        rows_[i] &= ~(Bits{hidden >> 8 * i & 0xff} << column / 4);
      }
    }
  }

  Bits rows_[Tile::kLaneRows];
};

// The arguments are those of VisiblePairs.
template <Side kOwn, int kRows, int kColumns>
__device__ __forceinline__ void mask(Fragment<kRows, kColumns>& s, const Strip<kOwn>& strip,
                                     int head, int own, int other, bool partial) {
  // Few tiles are masked. This keeps the rows' bounds from being held in registers for all of them.
  asm volatile("" : "+r"(own));
  VisiblePairs<kOwn, kRows, kColumns>(strip, head, own, other, partial).apply_to(s);
}

// As `mask`, but it first checks whether this warp's part of the tile needs masking.
template <Side kOwn, int kRows, int kColumns>
__device__ __forceinline__ void mask_if_needed(Fragment<kRows, kColumns>& s,
                                               const Strip<kOwn>& strip, int head, int own,
                                               int other, bool partial) {
  if (partial || !strip.covers(own, kRows, other, kColumns)) {
    mask(s, strip, head, own, other, partial);
  }
}

}  // namespace ulysses4j
