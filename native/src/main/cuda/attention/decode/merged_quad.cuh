// Merges the results of one row over different keys.
#pragma once

#include "../softmax.cuh"
#include "params.cuh"

namespace ulysses4j::decode {

// Four columns of a row's output, not yet normalised. It starts as the result over no keys.
struct MergedQuad {
  RowStatistics statistics = {-INFINITY, 0};
  float4 out = {};

  __device__ void add(const MergedQuad& other) {
    const float max = fmaxf(statistics.max, other.statistics.max);
    // Equal infinities must not be subtracted.
    auto weight = [&](float x) { return x == max ? 1 : exp2_approx((x - max) * kLog2E); };
    const float own_weight = weight(statistics.max), other_weight = weight(other.statistics.max);
    auto sum = [&](float x, float y) { return fmaf(x, own_weight, y * other_weight); };
    out = {sum(out.x, other.out.x), sum(out.y, other.out.y), sum(out.z, other.out.z),
           sum(out.w, other.out.w)};
    statistics = {max, sum(statistics.sum, other.statistics.sum)};
  }

  // Merges the quads of each `lanes` adjacent lanes, and gives all of them the result.
  __device__ void merge_lanes(int lanes) {
    for (int step = 1; step < lanes; step *= 2) {
      auto other = [&](float x) { return __shfl_xor_sync(kAllLanes, x, step); };
      add({{other(statistics.max), other(statistics.sum)},
           {other(out.x), other(out.y), other(out.z), other(out.w)}});
    }
  }

  // Adds the head's attention sink, and writes the final result.
  __device__ void finish(const DecodeParams& p, int batch, int query, int head, int quad) {
    if (p.sinks != nullptr) add({{p.sinks[head], 1}, {}});
    const float factor = statistics.sum == 0 ? 0 : 1 / statistics.sum;
    const float columns[4] = {out.x, out.y, out.z, out.w};
    char* row = p.out.at(batch, query, head);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (4 * quad + j < p.value_dim) store(row, 4 * quad + j, p.out_type, columns[j] * factor);
    }
    if (quad == 0) *p.lse.at<float>(batch, query, head) = statistics.max + logf(statistics.sum);
  }
};

}  // namespace ulysses4j::decode
