// Fixes the order of the adds to dQ, dK and dV, which makes the backward pass deterministic.
//
// A strip of keys adds to a tile of dQ after the strip before it, and to dK and dV after the same
// strip of the GQA group's previous head. The scheduler has handed out both of those earlier, so
// the waits cannot deadlock.
#pragma once

#include "../strip.cuh"
#include "launch.cuh"

namespace ulysses4j::hopper {

// One warp's view of LaunchParams::progress. A work item has a word there for each of the eight
// parts of a tile of dQ, and one for each of the eight parts of dK and dV. All start at 0.
class AddOrder {
 public:
  // BackwardPlan.java allocates them.
  static constexpr int kWordsPerItem = 16;

  __device__ AddOrder(const LaunchParams& launch, const Strip<kKeys>& strip, int part)
      : launch_(launch), strip_(strip), part_(part) {}

  // Waits until the earlier strips are done with the queries from `query` on.
  __device__ __forceinline__ void await_queries(int query) const {
    if (max(query, strip_.other_start) < strip_.previous_end) {
      await(word() - kWordsPerItem, strip_.p.queries - query);
    }
  }

  // Announces that this strip and the earlier ones are done with the queries from `query` on.
  __device__ __forceinline__ void release_queries(int query) const {
    store_release(word(), strip_.p.queries - query);
  }

  // The next strip may wait for tiles that this strip's list has skipped. It needs none before this
  // strip's first.
  __device__ __forceinline__ void release_all_queries() const {
    await_queries(strip_.other_start);
    release_queries(0);
  }

  __device__ __forceinline__ void await_keys() const {
    const Params& p = strip_.p;
    if (strip_.head > p.first_head_of(p.kv_head_of(strip_.head))) {
      await(word() + kKeyWords - int64_t{launch_.strips_per_head} * kWordsPerItem, 1);
    }
  }

  __device__ __forceinline__ void release_keys() const { store_release(word() + kKeyWords, 1); }

 private:
  static constexpr int kKeyWords = kWordsPerItem / 2;

  __device__ int* word() const {
    const int64_t head = strip_.batch * strip_.p.heads + strip_.head;
    return launch_.progress + (head * launch_.strips_per_head + strip_.place) * kWordsPerItem +
           part_;
  }

  __device__ __forceinline__ void await(const int* word, int least) const {
    await_at_least(word, least, launch_.wait_limit);
  }

  const LaunchParams& launch_;
  const Strip<kKeys>& strip_;
  int part_;
};

}  // namespace ulysses4j::hopper
