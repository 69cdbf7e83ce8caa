// The parameters of the Ampere and Hopper attention kernels. AttentionParams.java writes this
// struct, so change the two together. Indices are relative to the call, and small enough that the
// sum of two fits an int.
#pragma once

#include <cstdint>

#include "mask_params.cuh"

namespace ulysses4j {

// A tensor [batch, tokens, heads, dim] whose last axis is contiguous, or a tensor with one float
// for each such row, such as the lse. Strides are in bytes.
struct Rows {
  char* base;
  int64_t batch_stride, token_stride, head_stride;

  template <typename T = char>
  __device__ T* at(int batch, int token, int head) const {
    return reinterpret_cast<T*>(base + batch * batch_stride + token * token_stride +
                                head * head_stride);
  }
};

// The bits of Params::f32_results. A result whose bit is clear has the inputs' type.
enum F32Result : uint32_t { kF32Out = 1, kF32Dq = 2, kF32Dk = 4, kF32Dv = 8 };

struct Params {
  Rows q, k, v, out, lse;  // in the backward pass, `out` holds the output's gradient
  Rows delta, dq, dk, dv;

  Masks masks;
  const float* slopes;  // ALiBi's, or null
  const float* sinks;   // or null

  // Each strip's list of tiles (see tile_list.cuh), or null if every tile in the band is whole. A
  // list has list_words words. Batch rows or heads that share their lists have a stride of 0.
  uint2* tile_lists;
  int64_t list_batch_stride, list_head_stride;

  // Global positions, for dropout and key ranges.
  int64_t first_batch_row, first_query, first_key;
  uint64_t seed;

  int batch, heads, kv_heads, queries, keys, dim, value_dim;
  int first_head, group;  // GQA: `group` query heads of the whole problem share a KV head
  int group_phase;        // first_head % group, which the kernels have no register to keep
  int lowest, highest;    // a pair is visible if key - query lies within these
  int list_words;
  int near_diagonal;  // ALiBi's diagonal is near_diagonal + far_diagonal
  float far_diagonal;
  // A product x of Q Kᵀ becomes the score early_scale * x + the biases, with tanh(cap_scale * x)
  // in place of x if cap_scale is not 0. The softmax multiplies scores by deferred_scale, which
  // costs it nothing. So early_scale is 1 unless there is a bias, or the factor is negative or
  // extreme.
  float scale, cap_scale, early_scale, deferred_scale;
  uint32_t dropout_threshold;
  float kept_factor;
  uint32_t f32_results;
  // In the backward pass, the queries that see a strip of keys are cut into runs of run_length
  // queries, and each run is a work item. This launch does `runs` runs of every strip, starting
  // with run number first_run.
  int run_length, first_run, runs;
  // Whether the results are combined with the tensors' contents, which must then be f32. The
  // forward pass merges through the lse, and the backward pass adds.
  uint8_t accumulate;
  uint8_t aligned;  // whether every row's address and length are multiples of 16 bytes
  // If set, a backward work item covers one query head, and adds to the gradients with atomics.
  // Otherwise it covers all query heads of one KV head, and backward_queries computes dq.
  uint8_t atomic;
  uint8_t lists_runs;  // whether the lists of tiles hold runs, and not bits

  __device__ int kv_head_of(int head) const { return (head + group_phase) / group; }

  __device__ int first_head_of(int kv_head) const {
    return min(heads, max(0, kv_head * group - group_phase));
  }
};
static_assert(sizeof(Params) == 728);

}  // namespace ulysses4j
