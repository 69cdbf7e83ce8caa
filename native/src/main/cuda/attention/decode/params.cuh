// The parameters of the decode kernels. PageTable.java writes Page, DecodeSplits.java writes
// BatchRow, and CudaDecoder.java writes DecodeParams, so change them together.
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

// The real tokens of one batch row, and how its keys are cut into splits.
struct BatchRow {
  int64_t start, end;          // no key outside these positions is read
  int64_t shift;               // the row's band lies this many keys after the launch's
  int first_query, end_query;  // the other queries are padding, or see no key
  int first_tile, end_tile, split_tiles, splits;
  int end_split;   // the splits of this row and of all earlier ones
  int first_part;  // the splits of those earlier rows that have more than one
};
static_assert(sizeof(BatchRow) == 56);

struct DecodeParams {
  Page first_page;
  const Page* pages;  // all of them, or null if there is only the first
  BatchRow first_row;
  const BatchRow* batch_rows;  // all of them, or null if they are alike
  Rows q, out, lse;
  // The splits' results, not normalised, or null if no batch row has more than one. `part`
  // gives their index.
  float4* partial_out;  // quads() for each part
  RowStatistics* partial_statistics;
  const float* slopes;      // ALiBi's, or null
  const float* sinks;       // or null
  int64_t lowest, highest;  // a pair is visible if position - shift - query lies within these
  int64_t diagonal;
  int page_count, batch, queries, kv_heads, group, dim, value_dim;
  int row_warps;    // how many warps or teams of a block have different rows; a power of two
  int row_blocks;   // how many blocks the rows of one KV head take
  int merge_lanes;  // how many lanes of merge_splits share the splits of a quad; a power of two
  Element query_type, out_type;
  int aligned;  // whether the address and length of every page's rows are multiples of 16 bytes
  int values_in_keys;  // whether every page's values are the first columns of its keys
  float scale, softcap;

  __device__ int heads() const { return kv_heads * group; }

  // Results are merged four columns at a time.
  __device__ int quads() const { return (value_dim + 3) / 4; }

  __device__ BatchRow batch_row(int index) const {
    if (batch_rows != nullptr) return batch_rows[index];
    BatchRow row = first_row;
    row.first_part = index * row.splits;
    row.end_split = row.first_part + row.splits;
    return row;
  }

  // A batch row's partial results are [queries, heads, splits].
  __device__ int part(const BatchRow& row, int query, int head, int split) const {
    return row.first_part * queries * heads() + (query * heads() + head) * row.splits + split;
  }
};
static_assert(sizeof(DecodeParams) == 448);

}  // namespace ulysses4j::decode
