// What every attention kernel is told. Params.java writes this struct.
// Indices are local to the call, and small enough that sums of two fit an int.
#pragma once

#include <cstdint>

namespace ulysses4j {

// A tensor whose rows are contiguous, or one float for each row. Strides count bytes.
struct Rows {
  char* base;
  int64_t batch_stride, token_stride, head_stride;

  template <typename T = char>
  __device__ T* at(int batch, int token, int head) const {
    return reinterpret_cast<T*>(base + batch * batch_stride + token * token_stride +
                                head * head_stride);
  }
};

// Which results are f32, where the others have the inputs' type.
enum Wide : uint32_t { kWideOut = 1, kWideDq = 2, kWideDk = 4, kWideDv = 8 };

struct Params {
  Rows q, k, v, out, lse;  // backward, `out` is its gradient
  Rows delta, dq, dk, dv;

  // For each batch row, document_count + 1 boundaries: x on the side that blocks own, and y on the
  // other. Null without documents.
  const int2* documents;
  const float* slopes;  // or null
  const float* sinks;   // or null

  // The block mask, from the blocks of the first head, query and key. Null without one.
  const uint8_t* blocks;
  int64_t block_head_stride, block_query_stride, block_key_stride;

  // Global positions, for dropout.
  int64_t first_batch_row, first_query, first_key;
  uint64_t seed;

  int batch, heads, kv_heads, queries, keys, dim, value_dim;
  int first_head, group;  // a KV head serves `group` query heads of the whole problem
  int lowest, highest;    // a pair is visible if key - query lies within these
  int document_count, document_stride;
  uint32_t block_size, query_phase, key_phase;  // where the first query and key lie in their blocks
  int near_diagonal;                            // ALiBi's diagonal is the sum of these two
  float far_diagonal;
  float scale, softcap;
  uint32_t dropout_threshold;
  float kept_factor;
  uint32_t wide;
  // The queries that see a strip of keys are cut into runs of run_length, and each run is a work
  // item. This launch does `runs` of them for every strip, from first_run on.
  int run_length, first_run, runs;
  uint8_t accumulate;  // whether gradients are added to what is there
  uint8_t aligned;     // whether all rows are multiples of 16 bytes, in address and in length
  // Whether a backward item has one query head, and makes its sums in memory with atomics.
  // Otherwise it has every query head of a KV head, and leaves dq to another kernel.
  uint8_t atomic;

  __device__ int kv_head_of(int head) const { return (head + first_head % group) / group; }

  __device__ int first_head_of(int kv_head) const {
    return min(heads, max(0, kv_head * group - first_head % group));
  }
};
static_assert(sizeof(Params) == 488);

}  // namespace ulysses4j
