// The parameters of the decode kernels. PageTable.java writes Page, and CudaDecoder.java writes
// DecodeParams, so change them together.
#pragma once

#include "../element.cuh"
#include "../params.cuh"

namespace ulysses4j::decode {

// What normalises a row's output over some keys. Unlike an lse, it keeps the sum's precision when
// the scores are large. Over no keys, the sum is 0.
struct alignas(8) RowStatistics {
  float max;  // of the scores
  float sum;  // of exp(score - max)
};

// Keys and values at consecutive positions. Each page is cut into tiles, and the tiles of all pages
// are numbered consecutively.
struct Page {
  Rows k, v;
  Rows key_scales;     // null unless the elements are int8, which Int8Rows.java explains
  char* value_scales;  // with the same strides
  // For int8: a row of centers and a row of steps; each has k's channels, then v's.
  Rows grids;
  int64_t position;  // of the page's first token
  int64_t tokens;
  int first_tile, end_tile;
};
static_assert(sizeof(Page) == 160);

struct DecodeParams {
  Page first_page;
  const Page* pages;  // all of them, or null if there is only the first
  Rows q, out, lse;
  // The splits' results, not normalised, or null with one split. A row is one query of one head.
  float4* partial_out;                // [batch, queries, heads, splits, quads()]
  RowStatistics* partial_statistics;  // [batch, queries, heads, splits]
  const float* slopes;                // ALiBi's, or null
  const float* sinks;                 // or null
  int64_t start, end;                 // no key outside these positions is read
  int64_t lowest, highest;            // a pair is visible if position - query lies within these
  int64_t diagonal;
  int page_count, first_tile, end_tile, split_tiles, splits;
  int batch, queries, kv_heads, group, dim, value_dim;
  int row_warps;    // how many warps of a block have different rows; a power of two
  int row_blocks;   // how many blocks the rows of one KV head take
  int merge_lanes;  // how many lanes of merge_splits share the splits of a quad; a power of two
  Element query_type, out_type;
  int aligned;  // whether the address and length of every page's rows are multiples of 16 bytes
  float scale, softcap;

  __device__ int heads() const { return kv_heads * group; }

  // Results are merged four columns at a time.
  __device__ int quads() const { return (value_dim + 3) / 4; }
};
static_assert(sizeof(DecodeParams) == 416);

}  // namespace ulysses4j::decode
