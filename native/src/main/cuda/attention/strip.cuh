// Which part of the score matrix a block works on.
#pragma once

#include "params.cuh"
#include "ptx.cuh"

namespace ulysses4j {

enum Side { kQueries, kKeys };

// The grid is ordered in groups of this many heads, so that the blocks that run at the same time
// share their reads in the L2 cache.
constexpr unsigned kHeadsAtOnce = 8;

// A strip is one block's work item: consecutive tokens of one head and one Segment.
//
// The strip's "own" side is the queries in the forward pass and the keys in the backward pass. The
// "other" side is what the block loops over, tile by tile. [start, end) are the own tokens, and
// [other_start, other_end) are the other side's tokens that they can see. For a strip of keys, that
// range is limited to one run of queries (see Params::run_length).
//
// No matrix product reads past the segment, so even a NaN in padding or in another document has no
// effect.
template <Side kOwn>
struct Strip {
  const Params& p;
  int batch = 0, head = 0;  // a query head; for keys without p.atomic, a KV head
  int place = 0;            // the strip's number among those of its head
  int start = 0, end = 0;
  int other_start = 0, other_end = 0;
  int other_first = 0, other_limit = 0;  // where the segment starts and ends on the other side
  int previous_end = 0;  // the other_end of the segment's previous strip of keys in the same run
  int shift = 0;         // the segment's

  __device__ static unsigned heads_of(const Params& p) {
    return kOwn == kQueries || p.atomic ? p.heads : p.kv_heads;
  }

  // An empty strip.
  __device__ explicit Strip(const Params& p) : p(p) {}

  // The strip of this block, in a grid that has one block for each strip.
  __device__ Strip(const Params& p, int width)
      : Strip(p, width, blockIdx.x, gridDim.x / (heads_of(p) * p.batch), kHeadsAtOnce) {}

  // The strip with this number, which may be empty. Each head has `places` strips of `width`
  // tokens, counting a strip once for each run. Strips are numbered so that, under a causal mask,
  // those with the most work in each run come first.
  __device__ Strip(const Params& p, int width, unsigned number, unsigned places,
                   unsigned heads_at_once)
      : p(p) {
    unsigned heads = heads_of(p);
    unsigned first = number / places / heads_at_once * heads_at_once;
    unsigned together = min(heads_at_once, heads * p.batch - first);
    unsigned index = number - first * places;
    head = (first + index % together) % heads;
    batch = (first + index % together) / heads;
    place = index / together;
    find_ranges(width, places);
  }

  // Sets the ranges of a strip that has only its batch, head and place.
  __device__ void find_ranges(int width, unsigned places) {
    const unsigned places_per_run = places / p.runs;
    int tile = kOwn == kQueries ? places - 1 - place : place % places_per_run;
    // Segment i's tiles are numbered from its start / width + i. That needs no other table, and
    // wastes at most one block for each segment.
    const int segment = enter_segment([&](int i, int first) { return first / width + i <= tile; });
    tile -= start / width + segment;
    narrow(start + tile * width, width);
    if (kOwn == kKeys && other_start < other_end) {
      const int skipped = (p.first_run + place / places_per_run) * p.run_length;
      if (tile > 0) {
        previous_end = max(other_first, shifted(start) - width + lowest()) + skipped + p.run_length;
        previous_end = min(previous_end, shifted(start) + highest());
      }
      other_start += skipped;
      other_end = min(other_end, other_start + p.run_length);
    }
  }

  // Sets the ranges to the own tokens from `first` on that are in one segment, up to `count`.
  __device__ void find_ranges_from(int first, int count) {
    enter_segment([&](int, int start) { return start <= first; });
    narrow(first, count);
  }

  __device__ bool is_empty() const { return start >= end; }
  __device__ bool sees_nothing() const { return other_start >= other_end; }

  // Whether the strip is empty, or would leave the results that it accumulates into as they are.
  __device__ bool has_no_work() const {
    return is_empty() || (p.accumulate && sees_nothing() && (kOwn == kKeys || p.sinks == nullptr));
  }

  // A pair is visible if lowest() <= other - shifted(own) <= highest(). This range is called the
  // band.
  __device__ int shifted(int own) const { return kOwn == kQueries ? own + shift : own - shift; }
  __device__ int lowest() const { return kOwn == kQueries ? p.lowest : -p.highest; }
  __device__ int highest() const { return kOwn == kQueries ? p.highest : -p.lowest; }

  // Whether every pair of a tile is inside both the strip and the band. Queries past the strip's
  // end need no mask, because their results are not stored.
  __device__ bool covers(int own, int own_count, int other, int other_count) const {
    const int distance = other - shifted(own);
    return (kOwn == kQueries || own + own_count <= end) && other >= other_start &&
           other + other_count <= other_end && distance - (own_count - 1) >= lowest() &&
           distance + other_count - 1 <= highest();
  }

  // Token `own` sees the other side from first_seen up to end_seen, unless the masks of
  // visibility.cuh hide more. Neither is negative.
  __device__ int first_seen(int own) const { return max(other_start, shifted(own) + lowest()); }
  __device__ int end_seen(int own) const {
    return kOwn == kQueries || own < end ? max(0, min(other_end, shifted(own) + highest() + 1)) : 0;
  }

 private:
  // Sets the strip to the last segment for which has_begun(number, start) holds, and returns its
  // number.
  template <typename HasBegun>
  __device__ int enter_segment(HasBegun has_begun) {
    start = 0;
    end = kOwn == kQueries ? p.queries : p.keys;
    other_limit = kOwn == kQueries ? p.keys : p.queries;
    if (p.masks.segments == nullptr) return 0;
    const Segment* segments = p.masks.segments + int64_t{batch} * p.masks.segment_stride;
    int low = 0;
    for (int high = p.masks.segment_count; high - low > 1;) {
      int middle = (low + high) / 2;
      if (has_begun(middle, segments[middle].start)) {
        low = middle;
      } else {
        high = middle;
      }
    }
    const Segment segment = segments[low];
    start = segment.start;
    other_first = segment.other_first;
    other_limit = segment.other_limit;
    shift = segment.shift;
    end = segments[low + 1].start;
    return low;
  }

  // Narrows the strip from its whole segment to `count` own tokens.
  __device__ void narrow(int first, int count) {
    start = first;
    end = min(end, first + count);
    other_start = max(other_first, shifted(start) + lowest());
    other_end = min(other_limit, shifted(end) + highest());
  }
};

}  // namespace ulysses4j
