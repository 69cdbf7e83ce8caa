// Sets the hidden pairs in one warp's tile of scores to -inf. Each mask gives a lane one word for
// each of its rows, with a bit for each of its columns, so an element costs a single select however
// many masks there are.
#pragma once

#include <cmath>

#include "fragment.cuh"
#include "strip.cuh"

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

// Returns the bits of this lane's columns that one row of the block mask shows. Each lane reads the
// flag of one column in 32.
template <int kColumns, Side kOwn>
__device__ __forceinline__ ColumnBits<kColumns> columns_shown(const Strip<kOwn>& strip, int head,
                                                              unsigned own_block, int other) {
  ColumnBits<kColumns> bits = 0;
#pragma unroll
  for (int column = 0; column < kColumns; column += kLanes) {
    const unsigned block = strip.other_block(min(other + column + lane(), strip.other_end - 1));
    const unsigned shown = __ballot_sync(kAllLanes, strip.shows(head, own_block, block));
    // The lane has two bits of each byte. The product gathers them in the highest byte.
    const unsigned gathered = (shown >> lane() % 4 * 2 & 0x03030303) * 0x01041040 >> 24;
    bits |= ColumnBits<kColumns>{gathered} << column / 4;
  }
  return bits;
}

// The tile's first row is token `own`, and its first column is token `other`. `partial` is what the
// strip's list of tiles says.
template <Side kOwn, int kRows, int kColumns>
__device__ __forceinline__ void mask(Fragment<kRows, kColumns>& s, const Strip<kOwn>& strip,
                                     int head, int own, int other, bool partial) {
  ColumnBits<kColumns> visible[kRows / 8];
  // Few tiles are masked. This keeps the rows' bounds from being held in registers for all of them.
  asm volatile("" : "+r"(own));
#pragma unroll
  for (int i = 0; i < s.kLaneRows; ++i) {
    visible[i] = columns_before<kColumns>(strip.end_seen(own + s.row(i)) - other) &
                 ~columns_before<kColumns>(strip.first_seen(own + s.row(i)) - other);
  }
  if (partial && own < strip.end) {
    const unsigned last = strip.own_block(min(own + kRows, strip.end) - 1);
#pragma unroll 1
    for (unsigned block = strip.own_block(own); block <= last; ++block) {
      const auto shown = columns_shown<kColumns>(strip, head, block, other);
#pragma unroll
      for (int i = 0; i < s.kLaneRows; ++i) {
        if (strip.own_block(own + s.row(i)) == block) visible[i] &= shown;
      }
    }
  }
  s.for_each([&](int i, int j, float& x) { x = visible[i] >> j & 1 ? x : -INFINITY; });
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
