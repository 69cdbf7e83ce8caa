// Writes the lists of tiles that tile_list.cuh describes. Each lane looks at one tile at a time.
#pragma once

#include "../tile_list.cuh"
#include "../visibility.cuh"

namespace ulysses4j {

// The kernel that will read the lists. TileLists.java writes this struct.
struct ListParams {
  int64_t warps;           // one for each list of runs, or for each word of bits
  unsigned places, heads;  // the strips of a head, and the heads that have lists of their own
  int width, tile;
  uint8_t by_keys, on_grid;
};
static_assert(sizeof(ListParams) == 32);

enum TileState { kHidden, kPartial, kWhole };

// A rectangle of the score matrix that is not empty. Each mask is asked by itself, so a tile is
// partial if the masks hide it only together.
struct Rectangle {
  const Params& p;
  int batch, head, query, query_end, key, key_end;

  __device__ TileState state() const {
    const Masks& masks = p.masks;
    int state = kWhole;
    if (masks.ranges.edges != nullptr) state = under_ranges();
    if (state != kHidden && masks.blocks != nullptr) state = min(state, under_blocks());
    if (state != kHidden && masks.real_keys.base != nullptr) {
      state = min(state, under(masks.real_keys));
    }
    if (state != kHidden && masks.dense.base != nullptr) state = min(state, under(masks.dense));
    return static_cast<TileState>(state);
  }

 private:
  struct Findings {
    bool shown = false, hidden = false;

    __device__ bool are_final() const { return shown && hidden; }
    __device__ int state() const { return !shown ? kHidden : hidden ? kPartial : kWhole; }
  };

  // Within a piece no edge falls, and none rises by more than one key for each query. So its first
  // and last queries give the keys that any of them sees, and those that all do.
  __device__ int under_ranges() const {
    Findings found;
    RangePiece piece(p, batch, query);
    for (int start = query; start < query_end && !found.are_final(); piece.advance()) {
      const int end = min(query_end, piece.end());
      const int4 first = piece.ranges_of(start), last = piece.ranges_of(end - 1);
      found.shown |= overlaps(first.x, last.y) || overlaps(first.z, last.w);
      found.hidden |= !is_within(last.x, first.y) && !is_within(last.z, first.w);
      start = end;
    }
    return found.state();
  }

  __device__ bool overlaps(int start, int end) const { return max(start, key) < min(end, key_end); }
  __device__ bool is_within(int start, int end) const { return start <= key && key_end <= end; }

  __device__ int under_blocks() const {
    const Masks& masks = p.masks;
    const auto query_block = [&](int at) { return (at + masks.query_phase) / masks.block_size; };
    const auto key_block = [&](int at) { return (at + masks.key_phase) / masks.block_size; };
    const unsigned last_row = query_block(query_end - 1);
    const unsigned first = key_block(key), last = key_block(key_end - 1);
    Findings found;
    for (unsigned row = query_block(query); row <= last_row && !found.are_final(); ++row) {
      for (unsigned column = first; column <= last; ++column) {
        const bool shows = shows_block(masks, head, row, column);
        found.shown |= shows;
        found.hidden |= !shows;
      }
    }
    return found.state();
  }

  __device__ int under(const PairBits& bits) const {
    const int end = bits.query_stride == 0 ? query + 1 : query_end;
    uint32_t shown = 0, hidden = 0;
    for (int start = key; start < key_end && (shown == 0 || hidden == 0); start += 32) {
      const uint32_t inside = bits_below(key_end - start);
#pragma unroll 8
      for (int row = query; row < end; ++row) {
        const uint32_t word = bits.from(batch, head, row, start);
        shown |= word & inside;
        hidden |= ~word & inside;
      }
    }
    return Findings{shown != 0, hidden != 0}.state();
  }
};

template <Side kOwn>
class ListWriter {
 public:
  __device__ ListWriter(const Params& p, const ListParams& lists) : lists_(lists), strip_(p) {}

  __device__ __forceinline__ void write(int64_t warp) {
    const Params& p = strip_.p;
    const int64_t list = p.lists_runs ? warp : warp / p.list_words;
    strip_.place = list % lists_.places;
    strip_.head = list / lists_.places % lists_.heads;
    strip_.batch = list / lists_.places / lists_.heads;
    strip_.find_ranges(lists_.width, lists_.places);
    if (strip_.is_empty() || strip_.sees_nothing()) return;
    uint2* words = list_of(strip_, strip_.head);
    if (p.lists_runs) return write_runs(words);

    const int word = warp % p.list_words;
    const TileState state = state_of(word * kLanes + lane());
    const uint2 bits{__ballot_sync(kAllLanes, state != kHidden),
                     __ballot_sync(kAllLanes, state == kWhole)};
    if (lane() == 0) words[word] = bits;
  }

 private:
  __device__ int start_of(int tile) const {
    return first_tile(strip_, lists_.tile, lists_.on_grid) + tile * lists_.tile;
  }

  __device__ __forceinline__ TileState state_of(int tile) const {
    const Strip<kOwn>& s = strip_;
    const int start = max(start_of(tile), s.other_start),
              end = min(start_of(tile + 1), s.other_end);
    if (start >= end) return kHidden;
    return (kOwn == kQueries ? Rectangle{s.p, s.batch, s.head, s.start, s.end, start, end}
                             : Rectangle{s.p, s.batch, s.head, start, end, s.start, s.end})
        .state();
  }

  // Where the state changes, a lane ends the run before its tile, or starts one, or does both.
  __device__ __forceinline__ void write_runs(uint2* runs) const {
    int count = 0, carried = kHidden;
    for (int first = 0; carried != kHidden || start_of(first) < strip_.other_end; first += kLanes) {
      const int tile = first + lane(), state = state_of(tile);
      const int below = __shfl_up_sync(kAllLanes, state, 1), before = lane() > 0 ? below : carried;
      const bool starts = state != before && state != kHidden;
      const unsigned all_starts = __ballot_sync(kAllLanes, starts);
      const int earlier = count + __popc(all_starts & bits_below(lane()));
      if (starts) runs[earlier].x = tile;
      if (state != before && before != kHidden) {
        runs[earlier - 1].y = 2 * (tile - 1) + (before == kWhole);
      }
      count += __popc(all_starts);
      carried = __shfl_sync(kAllLanes, state, kLanes - 1);
    }
    for (int at = count + lane(); at < strip_.p.list_words; at += kLanes) runs[at] = {kNoTile, 0};
  }

  const ListParams& lists_;
  Strip<kOwn> strip_;
};

}  // namespace ulysses4j
