// The forward pass's epilogue.
#pragma once

#include "lazy_softmax.cuh"
#include "store.cuh"

namespace ulysses4j {

// Normalises a warp's rows of the output, which are the queries from `start` on, and stores the lse
// of those before `end`. With p.accumulate it also merges them with the stored result, which saves
// a ring the partial result and a kernel to merge it. Returns where the rows belong.
template <bool kAligned, int kRows, int kColumns>
__device__ __forceinline__ Destination finish_output(const Params& p, int batch, int head,
                                                     int start, int end, RowResults<kRows> results,
                                                     Fragment<kRows, kColumns>& out) {
  float stored_weights[kRows / 8] = {};
#pragma unroll
  for (int i = 0; i < out.kLaneRows; ++i) {
    auto& [lse, factor] = results.rows[i];
    const bool inside = start + out.row(i) < end;
    float* stored_lse = p.lse.at<float>(batch, start + out.row(i), head);
    const bool owns_lse = inside && lane() % 4 == 0;
    if (p.accumulate) {
      // Only the lane that overwrites the lse reads it.
      const MergeWeights merge(__shfl_sync(kAllLanes, owns_lse ? *stored_lse : 0, 0, 4), lse);
      stored_weights[i] = merge.first;
      factor *= merge.second;
      lse = merge.lse;
    }
    if (owns_lse) *stored_lse = lse;
  }
  out.for_each([&](int i, int, float& x) {
    x = results.rows[i].factor == 0 ? 0 : x * results.rows[i].factor;
  });
  const Destination to{p.out, batch, head,        start,
                       end,   0,     p.value_dim, (p.f32_results & kF32Out) != 0};
  if (p.accumulate) add_stored<kAligned>(to, out, [&](int i) { return stored_weights[i]; });
  return to;
}

// As finish_output, and then stores the rows.
template <typename T, bool kAligned, int kRows, int kColumns>
__device__ __forceinline__ void write_output(const Params& p, int batch, int head, int start,
                                             int end, RowResults<kRows> results,
                                             Fragment<kRows, kColumns>& out) {
  store<T, kAligned>(finish_output<kAligned>(p, batch, head, start, end, results, out), out);
}

}  // namespace ulysses4j
