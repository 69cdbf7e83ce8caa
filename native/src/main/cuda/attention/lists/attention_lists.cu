// Writes the lists of tiles that tile_list.cuh describes. A warp writes one word of one list, and
// each lane looks at one tile.
#include "../launch_shape.cuh"
#include "../tile_list.cuh"

namespace ulysses4j {

constexpr int kWarps = 4;

// The kernel that will read the lists. TileLists.java writes this struct.
struct ListParams {
  int64_t words;           // of all the lists
  unsigned places, heads;  // the strips of a head, and the heads that have lists of their own
  int width, tile;
  uint8_t by_keys, on_grid;
};
static_assert(sizeof(ListParams) == 32);

template <Side kOwn>
__device__ __forceinline__ void write_word(const Params& p, const ListParams& lists, int64_t word) {
  const int64_t list = word / p.list_words;
  Strip<kOwn> strip(p);
  strip.place = list % lists.places;
  strip.head = list / lists.places % lists.heads;
  strip.batch = list / lists.places / lists.heads;
  strip.find_ranges(lists.width, lists.places);
  if (strip.is_empty() || strip.sees_nothing()) return;

  const int index = word % p.list_words * kLanes + lane();
  const int start = first_tile(strip, lists.tile, lists.on_grid) + index * lists.tile;
  const int end = min(start + lists.tile, strip.other_end);
  bool shown = false, hidden = false;
  if (start < end) {
    const unsigned first = strip.other_block(max(start, strip.other_start));
    const unsigned last = strip.other_block(end - 1), last_own = strip.own_block(strip.end - 1);
    for (unsigned own = strip.own_block(strip.start); own <= last_own && !(shown && hidden);
         ++own) {
      for (unsigned other = first; other <= last; ++other) {
        const bool shows = strip.shows(strip.head, own, other);
        shown |= shows;
        hidden |= !shows;
      }
    }
  }
  const uint2 bits{__ballot_sync(kAllLanes, shown), __ballot_sync(kAllLanes, !hidden)};
  if (lane() == 0) list_of(strip, strip.head)[index / kLanes] = bits;
}

extern "C" __global__ void __launch_bounds__(kWarps* kLanes)
    list_tiles(const __grid_constant__ Params p, const __grid_constant__ ListParams lists) {
  const int64_t word = int64_t{blockIdx.x} * kWarps + warp();
  if (word >= lists.words) return;
  if (lists.by_keys) {
    write_word<kKeys>(p, lists, word);
  } else {
    write_word<kQueries>(p, lists, word);
  }
}

LAUNCH_SHAPE(list_tiles, kWarps, 0, kWarps* kLanes, 0)

}  // namespace ulysses4j
