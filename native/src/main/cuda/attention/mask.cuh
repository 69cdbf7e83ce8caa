// Which part of the score matrix a block owns, and which pairs in it are visible.
#pragma once

#include "params.cuh"
#include "ptx.cuh"

namespace ulysses4j {

enum Side { kQueries, kKeys };

// Blocks take this many heads at a time, so that those running together share their reads in L2.
constexpr unsigned kHeadsAtOnce = 8;

// A few consecutive queries or keys of one head and one document, and the range of the other side
// that they can see. For keys, that range is one run of the queries. No product reads past the
// document, so not even a NaN gets in from there.
template <Side kOwn>
struct Strip {
  const Params& p;
  int batch = 0, head = 0;  // a query head, but a KV head for keys without p.atomic
  int start = 0, end = 0;
  int other_start = 0, other_end = 0;
  int other_limit = 0;  // where the document ends on the other side

  __device__ static unsigned heads_of(const Params& p) {
    return kOwn == kQueries || p.atomic ? p.heads : p.kv_heads;
  }

  // An empty strip.
  __device__ explicit Strip(const Params& p) : p(p) {}

  // This block's strip, in a grid that has a block for each.
  __device__ Strip(const Params& p, int width)
      : Strip(p, width, blockIdx.x, gridDim.x / (heads_of(p) * p.batch), kHeadsAtOnce) {}

  // Finds a strip by its number, where each head has `tiles`, counting every run. It may be empty.
  // Under a causal mask, the longest of each run come first.
  __device__ Strip(const Params& p, int width, unsigned number, unsigned tiles,
                   unsigned heads_at_once)
      : p(p) {
    unsigned heads = heads_of(p);
    unsigned first = number / tiles / heads_at_once * heads_at_once;
    unsigned together = min(heads_at_once, heads * p.batch - first);
    unsigned index = number - first * tiles;
    head = (first + index % together) % heads;
    batch = (first + index % together) / heads;
    const unsigned place = index / together, tiles_of_a_run = tiles / p.runs;
    int tile = kOwn == kQueries ? tiles - 1 - place : place % tiles_of_a_run;
    end = kOwn == kQueries ? p.queries : p.keys;
    other_end = kOwn == kQueries ? p.keys : p.queries;
    if (p.documents != nullptr) tile -= enter_document(tile, width);
    start += tile * width;
    end = min(end, start + width);
    other_limit = other_end;
    other_start = max(other_start, start + lowest());
    other_end = min(other_end, end + highest());
    if (kOwn == kKeys && other_start < other_end) {
      other_start += (p.first_run + place / tiles_of_a_run) * p.run_length;
      other_end = min(other_end, other_start + p.run_length);
    }
  }

  __device__ bool is_empty() const { return start >= end; }

  // Whether it has no rows, or would only add zeros to their gradients.
  __device__ bool has_no_work() const {
    return is_empty() || (p.accumulate && other_start >= other_end);
  }

  // The bounds of other - own.
  __device__ int lowest() const { return kOwn == kQueries ? p.lowest : -p.highest; }
  __device__ int highest() const { return kOwn == kQueries ? p.highest : -p.lowest; }

  // Whether a tile lies wholly inside the strip and the band, so that it needs no test.
  __device__ bool covers(int own, int own_count, int other, int other_count) const {
    return own + own_count <= end && other + other_count <= other_end &&
           other - (own + own_count - 1) >= lowest() && other + other_count - 1 - own <= highest();
  }

  // A row sees from first_seen up to end_seen, apart from the block mask.
  __device__ int first_seen(int own) const { return own + lowest(); }
  __device__ int end_seen(int own) const {
    return own < end ? min(other_end, own + highest() + 1) : INT32_MIN;
  }

  __device__ bool block_shows(int query_head, int own, int other) const {
    return flag(query_head, own_block(own), other_block(other));
  }

  // Returns the first tile from `other` on that the block mask does not hide. Each warp finds the
  // same one by itself.
  template <bool kGeneral>
  __device__ int next_tile(int query_head, int other, int width) const {
    if (!kGeneral || p.blocks == nullptr) return other;
    unsigned rows = own_block(end - 1) - own_block(start) + 1;
    for (; other < other_end; other += width) {
      unsigned columns = other_block(min(other + width, other_end) - 1) - other_block(other) + 1;
      bool shows = false;
      for (unsigned i = lane(); i < rows * columns && !shows; i += kLanes) {
        shows = flag(query_head, own_block(start) + i / columns, other_block(other) + i % columns);
      }
      if (__any_sync(kAllLanes, shows)) break;
    }
    return other;
  }

 private:
  // Document d's tiles are numbered from boundary(d) / width + d, which needs no table of its own
  // and wastes at most one block a document. Returns that number for the document of this tile.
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
    other_start = boundaries[low].y;
    end = boundaries[low + 1].x;
    other_end = boundaries[low + 1].y;
    return start / width + low;
  }

  __device__ unsigned own_block(int own) const {
    return (own + (kOwn == kQueries ? p.query_phase : p.key_phase)) / p.block_size;
  }

  __device__ unsigned other_block(int other) const {
    return (other + (kOwn == kQueries ? p.key_phase : p.query_phase)) / p.block_size;
  }

  __device__ bool flag(int query_head, unsigned own, unsigned other) const {
    return p.blocks[query_head * p.block_head_stride +
                    (kOwn == kQueries ? own : other) * p.block_query_stride +
                    (kOwn == kQueries ? other : own) * p.block_key_stride] != 0;
  }
};

}  // namespace ulysses4j
