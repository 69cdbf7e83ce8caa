// Which part of the score matrix a block works on.
#pragma once

#include "params.cuh"
#include "ptx.cuh"

namespace ulysses4j {

enum Side { kQueries, kKeys };

// The grid is ordered in groups of this many heads, so that the blocks that run at the same time
// share their reads in the L2 cache.
constexpr unsigned kHeadsAtOnce = 8;

// A strip is one block's work item: consecutive tokens of one head and one document.
//
// The strip's "own" side is the queries in the forward pass and the keys in the backward pass. The
// "other" side is what the block loops over, tile by tile. [start, end) are the own tokens, and
// [other_start, other_end) are the other side's tokens that they can see. For a strip of keys, that
// range is limited to one run of queries (see Params::run_length).
//
// No matrix product reads past the document, so even a NaN in another document has no effect.
template <Side kOwn>
struct Strip {
  const Params& p;
  int batch = 0, head = 0;  // a query head; for keys without p.atomic, a KV head
  int place = 0;            // the strip's number among those of its head
  int start = 0, end = 0;
  int other_start = 0, other_end = 0;
  int other_first = 0, other_limit = 0;  // where the document starts and ends on the other side
  int previous_end = 0;  // the other_end of the document's previous strip of keys in the same run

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
    end = kOwn == kQueries ? p.queries : p.keys;
    other_limit = kOwn == kQueries ? p.keys : p.queries;
    if (p.documents != nullptr) tile -= enter_document(tile, width);
    start += tile * width;
    end = min(end, start + width);
    other_start = max(other_first, start + lowest());
    other_end = min(other_limit, end + highest());
    if (kOwn == kKeys && other_start < other_end) {
      const int skipped = (p.first_run + place / places_per_run) * p.run_length;
      if (tile > 0) {
        previous_end = max(other_first, start - width + lowest()) + skipped + p.run_length;
        previous_end = min(previous_end, start + highest());
      }
      other_start += skipped;
      other_end = min(other_end, other_start + p.run_length);
    }
  }

  __device__ bool is_empty() const { return start >= end; }
  __device__ bool sees_nothing() const { return other_start >= other_end; }

  // Whether the strip is empty, or would leave the results that it accumulates into as they are.
  __device__ bool has_no_work() const {
    return is_empty() || (p.accumulate && sees_nothing() && (kOwn == kKeys || p.sinks == nullptr));
  }

  // A pair is visible if lowest() <= other - own <= highest(). This range is called the band.
  __device__ int lowest() const { return kOwn == kQueries ? p.lowest : -p.highest; }
  __device__ int highest() const { return kOwn == kQueries ? p.highest : -p.lowest; }

  // Whether every pair of a tile is inside both the strip and the band. Queries past the strip's
  // end need no mask, because their results are not stored.
  __device__ bool covers(int own, int own_count, int other, int other_count) const {
    return (kOwn == kQueries || own + own_count <= end) && other >= other_start &&
           other + other_count <= other_end && other - (own + own_count - 1) >= lowest() &&
           other + other_count - 1 - own <= highest();
  }

  // Token `own` sees the other side from first_seen up to end_seen, unless the block mask hides
  // more. Neither is negative.
  __device__ int first_seen(int own) const { return max(other_start, own + lowest()); }
  __device__ int end_seen(int own) const {
    return kOwn == kQueries || own < end ? max(0, min(other_end, own + highest() + 1)) : 0;
  }

  // A token's row or column of the block mask.
  __device__ unsigned own_block(int own) const {
    return (own + (kOwn == kQueries ? p.query_phase : p.key_phase)) / p.block_size;
  }

  __device__ unsigned other_block(int other) const {
    return (other + (kOwn == kQueries ? p.key_phase : p.query_phase)) / p.block_size;
  }

  // Whether the block mask shows a block.
  __device__ bool shows(int query_head, unsigned own_block, unsigned other_block) const {
    return p.blocks[query_head * p.block_head_stride +
                    (kOwn == kQueries ? own_block : other_block) * p.block_query_stride +
                    (kOwn == kQueries ? other_block : own_block) * p.block_key_stride] != 0;
  }

 private:
  // Narrows the strip's ranges to the document that holds this tile, and returns the number of that
  // document's first tile. Document d's tiles are numbered from boundary(d) / width + d. That needs
  // no table besides the boundaries, and wastes at most one block for each document.
  __device__ int enter_document(int tile, int width) {
    const int2* boundaries = p.documents + int64_t{batch} * p.document_stride;
    int low = 0;
    for (int high = p.document_count; high - low > 1;) {
      int middle = (low + high) / 2;
      if (boundaries[middle].x / width + middle <= tile) {
        low = middle;
      } else {
        high = middle;
      }
    }
    start = boundaries[low].x;
    other_first = boundaries[low].y;
    end = boundaries[low + 1].x;
    other_limit = boundaries[low + 1].y;
    return start / width + low;
  }
};

}  // namespace ulysses4j
