// Which tiles of a strip a block visits, and which of them need masking.
//
// The band and the documents give a range of tiles. Any other mask, such as the block mask, gives
// each strip a list of the tiles in that range, which the kernel list_tiles writes beforehand. A
// word of the list describes 32 tiles: its x has a bit for each tile with a visible pair, and its y
// a bit for each tile that the mask leaves whole. The others are skipped.
#pragma once

#include "strip.cuh"

namespace ulysses4j {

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
    if (kLists && strip.p.tile_lists != nullptr) skip_hidden(list_of(strip, query_head));
  }

 private:
  template <Side kOwn>
  __device__ static int origin(const Strip<kOwn>& strip) {
    return first_tile(strip, kTile, kOnGrid);
  }

  // Each lane searches one word, so a step covers up to 1,024 tiles.
  __device__ void skip_hidden(const uint2* list) {
#pragma unroll 1
    while (index_ >= 0) {
      const int at = index_ / 32 - lane();
      const uint2 word = at >= 0 ? list[at] : uint2{};
      const unsigned visible = lane() == 0 ? word.x & ~0u >> (31 - index_ % 32) : word.x;
      const int bit = 31 - __clz(visible);
      const int mine =
          visible == 0 ? -1 : 2 * (32 * at + bit) + static_cast<int>(word.y >> bit & 1);
      const int found = __reduce_max_sync(kAllLanes, mine);
      if (found >= 0) {
        index_ = found / 2;
        partial_ = found % 2 == 0;
        return;
      }
      index_ = (index_ / 32 - kLanes) * 32 + 31;
    }
  }

  int index_;
  bool partial_ = false;
};

}  // namespace ulysses4j
