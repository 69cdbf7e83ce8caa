// Merges the splits' results of a decode kernel. With one KV head there are few rows and hundreds
// of splits, so up to 32 lanes share the splits of every four columns. The sums have a fixed order.
#include "../launch_shape.cuh"
#include "merged_quad.cuh"

namespace ulysses4j::decode {

constexpr int kMergeThreads = 128;
// A lane loads the results of this many splits before it uses the first.
constexpr int kSplitsAtOnce = 8;

// Without the second bound, ptxas saves registers by waiting for each load before it starts the
// next.
extern "C" __global__ void __launch_bounds__(kMergeThreads, 1)
    merge_splits(const __grid_constant__ DecodeParams p) {
  const unsigned thread = blockIdx.x * kMergeThreads + threadIdx.x;
  const int first_split = thread & (p.merge_lanes - 1);
  const unsigned item = thread >> (__ffs(p.merge_lanes) - 1);
  const int row = item / p.quads(), quad = item % p.quads();
  const int head = row % p.heads(), token = row / p.heads();
  const int batch = token / p.queries, query = token % p.queries;
  // Lanes with nothing to merge stay, since they take part in the shuffles.
  const BatchRow batch_row = p.batch_row(min(batch, p.batch - 1));
  const int splits = batch < p.batch && batch_row.splits > 1 ? batch_row.splits : 0;
  const int first_part = p.part(batch_row, query, head, 0);

  MergedQuad merged;
  for (int first = first_split; first < splits; first += kSplitsAtOnce * p.merge_lanes) {
    MergedQuad parts[kSplitsAtOnce];
#pragma unroll
    for (int i = 0; i < kSplitsAtOnce; ++i) {
      const int split = first + i * p.merge_lanes;
      const int part = first_part + split;
      if (split < splits)
        parts[i] = {p.partial_statistics[part], p.partial_out[part * p.quads() + quad]};
    }
#pragma unroll
    for (int i = 0; i < kSplitsAtOnce; ++i) merged.add(parts[i]);
  }
  merged.merge_lanes(p.merge_lanes);
  if (first_split == 0 && splits > 0) merged.finish(p, batch, query, head, quad);
}

LAUNCH_SHAPE(merge_splits, 0, kSplitsAtOnce, kMergeThreads, 0)

}  // namespace ulysses4j::decode
