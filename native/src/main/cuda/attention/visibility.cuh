// Reads the masks that can hide pairs inside a segment's band: key ranges, holes, the dense mask
// and the block mask.
#pragma once

#include "params.cuh"

namespace ulysses4j {

// Returns a word whose lowest `count` bits are set. Any count will do.
__device__ __forceinline__ uint32_t bits_below(int count) {
  return __funnelshift_lc(~0u, 0, max(count, 0));
}

// The piece of key ranges that holds a query. All positions here are relative to the call.
class RangePiece {
 public:
  __device__ RangePiece(const Params& p, int batch, int query) : p_(p) {
    const RangePieces& pieces = p.masks.ranges;
    index_ = batch * pieces.stride;
    const uint32_t after = static_cast<uint32_t>(p.first_query + query) * 16 + 15;
#pragma unroll 1
    for (int count = pieces.count; count > 1; count -= count / 2) {
      if (__ldg(pieces.starts + index_ + count / 2) <= after) index_ += count / 2;
    }
  }

  // Returns a query's ranges: from x up to y, and from z up to w.
  __device__ int4 ranges_of(int query) const {
    const uint32_t start = __ldg(p_.masks.ranges.starts + index_);
    const int4 edges = __ldg(p_.masks.ranges.edges + index_);
    const int rise = query - local_query(start), first_key = static_cast<int>(p_.first_key);
    const auto edge = [&](int at_start, int bit) {
      return at_start - first_key + (start & bit ? rise : 0);
    };
    return {edge(edges.x, 1), edge(edges.y, 2), edge(edges.z, 4), edge(edges.w, 8)};
  }

  // Returns the query at which the piece ends. A spare piece follows a row's last one.
  __device__ int end() const { return local_query(__ldg(p_.masks.ranges.starts + index_ + 1)); }

  __device__ void advance() { ++index_; }

 private:
  __device__ int local_query(uint32_t start) const {
    return static_cast<int>(start / 16) - static_cast<int>(p_.first_query);
  }

  const Params& p_;
  int index_;
};

// Returns the flag of the block mask for one pair of blocks.
__device__ __forceinline__ bool shows_block(const Masks& masks, int head, unsigned query_block,
                                            unsigned key_block) {
  return __ldg(masks.blocks + head * masks.block_head_stride +
               query_block * masks.block_query_stride + key_block * masks.block_key_stride) != 0;
}

// Returns a bit for each of the 32 keys from `key` on, which is set if these masks show it to the
// query. Pairs outside the call get any bit.
__device__ __forceinline__ uint32_t keys_shown(const Params& p, int batch, int head, int query,
                                               int key) {
  const Masks& masks = p.masks;
  query = min(query, p.queries - 1);
  key = min(key, p.keys - 1);
  uint32_t shown = ~0u;
  if (masks.ranges.edges != nullptr) {
    const int4 ranges = RangePiece(p, batch, query).ranges_of(query);
    shown = (bits_below(ranges.y - key) & ~bits_below(ranges.x - key)) |
            (bits_below(ranges.w - key) & ~bits_below(ranges.z - key));
  }
  if (masks.real_keys.base != nullptr) shown &= masks.real_keys.from(batch, 0, 0, key);
  if (masks.dense.base != nullptr) shown &= masks.dense.from(batch, head, query, key);
  if (masks.blocks != nullptr) {
    const unsigned query_block = (query + masks.query_phase) / masks.block_size;
    unsigned block = (key + masks.key_phase) / masks.block_size;
    unsigned end = (block + 1) * masks.block_size - masks.key_phase - key;
    const unsigned count = min(32, p.keys - key);
#pragma unroll 1
    for (unsigned start = 0; start < count; start = end, end += masks.block_size, ++block) {
      if (!shows_block(masks, head, query_block, block)) {
        shown &= bits_below(start) | ~bits_below(end);
      }
    }
  }
  return shown;
}

}  // namespace ulysses4j
