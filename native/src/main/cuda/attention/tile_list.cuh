// Which tiles of a strip a block visits, and which of them need masking.
//
// The band and the segments give a range of tiles. The masks of visibility.cuh give each strip a
// list of the tiles in that range, which the kernel list_tiles writes beforehand. Tiles with no
// visible pair are skipped. A launch's lists have one of two forms:
//
// - Bits. A word describes 32 tiles: its x has a bit for each tile with a visible pair, and its y a
//   bit for each tile that the masks leave whole.
// - Runs, in rising order, whose memory does not grow with the length. A word's x is the first of
//   some visible tiles. Its y is twice the last of them, plus 1 if they are whole. The words that
//   are left over, at least one, start at kNoTile.
#pragma once

#include "strip.cuh"

namespace ulysses4j {

constexpr int kNoTile = INT32_MAX;

// Returns the start of a strip's first tile. Tiles on the grid start at multiples of their length,
// so that all strips cut the other side alike.
template <Side kOwn>
__device__ __forceinline__ int first_tile(const Strip<kOwn>& strip, unsigned tile, bool on_grid) {
  return on_grid ? strip.other_start / tile * tile : strip.other_start;
}

template <Side kOwn>
__device__ __forceinline__ uint2* list_of(const Strip<kOwn>& strip, int query_head) {
  const Params& p = strip.p;
  return p.tile_lists + strip.batch * p.list_batch_stride + query_head * p.list_head_stride +
         int64_t{strip.place} * p.list_words;
}

// Visits a strip's tiles from the last to the first. Under a causal mask that starts with the
// nearest keys, whose scores tend to be the largest, so the softmax seldom has to rescale. All
// lanes of a warp must move together. Without kLists, the kernel must never be given lists.
template <int kTile, bool kLists, bool kOnGrid = false>
class TileCursor {
 public:
  template <Side kOwn>
  __device__ TileCursor(const Strip<kOwn>& strip, int query_head) {
    index_ = strip.sees_nothing() ? 0 : (strip.other_end - origin(strip) + kTile - 1u) / kTile;
    advance(strip, query_head);
  }

  __device__ bool has_ended() const { return index_ < 0; }

  // The tile's number, counted from the strip's first tile.
  __device__ int index() const { return index_; }

  // Whether the list says that only some of the tile's pairs are visible.
  __device__ bool is_partial() const { return kLists && partial_; }

  // The tile's first token.
  template <Side kOwn>
  __device__ int start(const Strip<kOwn>& strip) const {
    return origin(strip) + index_ * kTile;
  }

  template <Side kOwn>
  __device__ void advance(const Strip<kOwn>& strip, int query_head) {
    --index_;
    if (!kLists || strip.p.tile_lists == nullptr || has_ended()) return;
    const uint2* list = list_of(strip, query_head);
    const int found =
        strip.p.lists_runs ? find_in_runs(list, strip.p.list_words) : find_in_bits(list);
    index_ = found >> 1;
    partial_ = found % 2 == 0;
  }

 private:
  template <Side kOwn>
  __device__ static int origin(const Strip<kOwn>& strip) {
    return first_tile(strip, kTile, kOnGrid);
  }

  // These return twice the last visible tile up to index_, plus 1 if it is whole, or else -1. Each
  // lane searches one word at a time.

  __device__ int find_in_bits(const uint2* list) {
#pragma unroll 1
    for (; index_ >= 0; index_ = (index_ / 32 - kLanes) * 32 + 31) {
      const int at = index_ / 32 - lane();
      const uint2 word = at >= 0 ? list[at] : uint2{};
      const unsigned visible = lane() == 0 ? word.x & ~0u >> (31 - index_ % 32) : word.x;
      const int bit = 31 - __clz(visible);
      const int mine =
          visible == 0 ? -1 : 2 * (32 * at + bit) + static_cast<int>(word.y >> bit & 1);
      const int found = __reduce_max_sync(kAllLanes, mine);
      if (found >= 0) return found;
    }
    return -1;
  }

  __device__ int find_in_runs(const uint2* list, int words) const {
    int found = -1;
#pragma unroll 1
    for (int at = lane();; at += kLanes) {
      const uint2 run = list[min(at, words - 1)];
      const bool has_begun = static_cast<int>(run.x) <= index_;
      if (has_begun) found = min(run.y, 2 * index_ + run.y % 2);
      if (!__all_sync(kAllLanes, has_begun)) return __reduce_max_sync(kAllLanes, found);
    }
  }

  int index_;
  bool partial_ = false;
};

}  // namespace ulysses4j
