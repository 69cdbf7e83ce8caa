// The parameters of the row kernels, and how their threads share the rows.
#pragma once

#include "../element.cuh"
#include "../params.cuh"

namespace ulysses4j {

using namespace vectors;

constexpr int kThreads = 256;
// The threads that share a row. Their vectors fill a cache line of 128 bytes.
constexpr int kTeamSize = 8;
constexpr int kTeams = kThreads / kTeamSize;

__device__ inline int team_index() { return threadIdx.x / kTeamSize; }

// CudaRowOps.java writes this struct. Each kernel says what its four tensors are.
struct RowParams {
  Rows tensors[4];
  int64_t rows;
  int tokens, heads, dim;
  Element types[2];  // of the first two tensors
  int earlier;       // for quantize_rows: how many tokens the page already holds
};
static_assert(sizeof(RowParams) == 160);

// The row that this thread's team works on. Consecutive teams take consecutive heads, as in memory.
struct Row {
  int batch, token, head;
  // A team past the last row has no elements. It does not exit, since its warp may have to shuffle.
  bool exists;

  __device__ Row(const RowParams& p, unsigned block) {
    const int64_t index = int64_t{block} * kTeams + team_index();
    const int64_t of_all_tokens = index / p.heads;
    exists = index < p.rows;
    head = index - of_all_tokens * p.heads;
    batch = of_all_tokens / p.tokens;
    token = of_all_tokens - int64_t{batch} * p.tokens;
  }

  template <typename T = char>
  __device__ T* of(const Rows& rows) const {
    return rows.at<T>(batch, token, head);
  }

  __device__ bool is_leader() const { return exists && Team{kTeamSize}.rank() == 0; }
};

}  // namespace ulysses4j
