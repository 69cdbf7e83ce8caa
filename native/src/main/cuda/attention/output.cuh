// The forward pass's epilogue.
#pragma once

#include "lazy_softmax.cuh"
#include "store.cuh"

namespace ulysses4j {

// For each of a lane's rows, the factors of the new output and of the stored one.
template <int kRows>
struct OutputFactors {
  float own[kRows / 8], stored[kRows / 8];
};

// Stores the lse of a warp's rows, which are the queries from `start` up to `end`. With
// p.accumulate it first merges it with the stored lse.
template <int kRows>
__device__ __forceinline__ OutputFactors<kRows> finish_lse(const Params& p, int batch, int head,
                                                           int start, int end,
                                                           RowResults<kRows> results) {
  OutputFactors<kRows> factors{};
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) {
    auto [lse, factor] = results.rows[i];
    const int query = start + Fragment<kRows, 16>::row(i);
    float* stored_lse = p.lse.at<float>(batch, query, head);
    const bool owns_lse = query < end && lane() % 4 == 0;
    if (p.accumulate) {
      // Only the lane that overwrites the lse reads it.
      const MergeWeights merge(__shfl_sync(kAllLanes, owns_lse ? *stored_lse : 0, 0, 4), lse);
      factors.stored[i] = merge.first;
      factor *= merge.second;
      lse = merge.lse;
    }
    factors.own[i] = factor;
    if (owns_lse) *stored_lse = lse;
  }
  return factors;
}

// Normalises a warp's part of the output, whose first column is `column`. With p.accumulate it also
// merges it with the stored result, which saves a ring the partial result and a kernel to merge it.
// Returns where the part belongs.
template <bool kAligned, int kRows, int kColumns>
__device__ __forceinline__ Destination finish_columns(const Params& p, int batch, int head,
                                                      int start, int end, int column,
                                                      const OutputFactors<kRows>& factors,
                                                      Fragment<kRows, kColumns>& out) {
  out.for_each([&](int i, int, float& x) { x = factors.own[i] == 0 ? 0 : x * factors.own[i]; });
  const Destination to{p.out, batch,  head,        start,
                       end,   column, p.value_dim, (p.f32_results & kF32Out) != 0};
  if (p.accumulate) add_stored<kAligned>(to, out, [&](int i) { return factors.stored[i]; });
  return to;
}

// Both of those steps, for a warp that has whole rows.
template <bool kAligned, int kRows, int kColumns>
__device__ __forceinline__ Destination finish_output(const Params& p, int batch, int head,
                                                     int start, int end, RowResults<kRows> results,
                                                     Fragment<kRows, kColumns>& out) {
  const OutputFactors<kRows> factors = finish_lse(p, batch, head, start, end, results);
  return finish_columns<kAligned>(p, batch, head, start, end, 0, factors, out);
}

// As finish_output, and then stores the rows.
template <typename T, bool kAligned, int kRows, int kColumns>
__device__ __forceinline__ void write_output(const Params& p, int batch, int head, int start,
                                             int end, RowResults<kRows> results,
                                             Fragment<kRows, kColumns>& out) {
  store<T, kAligned>(finish_output<kAligned>(p, batch, head, start, end, results, out), out);
}

}  // namespace ulysses4j
