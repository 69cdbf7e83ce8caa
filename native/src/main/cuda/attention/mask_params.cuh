// The masks and the bias, as the kernels get them. AttentionParams.java writes these structs.
#pragma once

#include <cstdint>

#include "../vectors.cuh"

namespace ulysses4j {

// A segment is a packed document, or the real tokens of a padded row, or padding. Its tokens on the
// strips' own side (see Strip) go from `start` to the next segment's, and see only the other side's
// from other_first up to other_limit. Its diagonal is `shift` keys after that of the whole call.
struct alignas(16) Segment {
  int start, other_first, other_limit, shift;
};

// The two key ranges of every query, as RangePieces.java describes them. Positions are global.
struct RangePieces {
  const int4* edges;       // at each piece's first query, or null without key ranges
  const uint32_t* starts;  // 16 times that query, plus a bit for each edge that rises with it
  int count, stride;       // a batch row's pieces; the stride is 0 if the rows share them
};

// A bit for each pair, which is set if the pair is visible. A word holds 32 keys, and a row ends
// with a spare word. Strides count words, and are 0 along an axis that is broadcast.
struct PairBits {
  uint32_t* base;  // or null
  int64_t batch_stride, head_stride, query_stride, word_stride;

  __device__ uint32_t* row(int batch, int head, int query) const {
    return base + batch * batch_stride + head * head_stride + query * query_stride;
  }

  // Returns the bits of the 32 keys from `key` on.
  __device__ uint32_t from(int batch, int head, int query, unsigned key) const {
    const uint32_t* word = row(batch, head, query) + key / 32 * word_stride;
    return __funnelshift_r(__ldg(word), __ldg(word + word_stride), key);
  }
};

// A dense mask, a bias or its gradient, from the call's first batch row, head, query and key on.
// Strides are in bytes, and are 0 along an axis that is broadcast.
struct Term {
  char* base;
  int64_t batch_stride, head_stride, query_stride, key_stride;
  Element type;
  int has_pairs;  // whether the keys are contiguous, and each even one is aligned for two

  __device__ char* at(int batch, int head, int query, int key) const {
    return base + batch * batch_stride + head * head_stride + query * query_stride +
           key * key_stride;
  }
};

// Everything but the band that hides pairs or adds to their scores.
struct Masks {
  // segment_count + 1 for each batch row, or null if the whole call is one segment.
  const Segment* segments;
  int segment_count, segment_stride;
  RangePieces ranges;
  PairBits real_keys;  // hides the holes, which are padding inside a segment
  PairBits dense;

  // The block-sparse mask, starting at the call's first head, query and key, or null without one.
  const uint8_t* blocks;
  int64_t block_head_stride, block_query_stride, block_key_stride;
  uint32_t block_size, query_phase, key_phase;  // where the first query and key lie in their blocks

  int term_count;
  Term terms[2];  // what is added to the scores
};
static_assert(sizeof(Masks) == 264);

}  // namespace ulysses4j
