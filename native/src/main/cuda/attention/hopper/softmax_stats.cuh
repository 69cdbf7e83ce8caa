// Passes the lse and delta of a tile of queries from the producer to the consumers.
#pragma once

#include "../fragment.cuh"
#include "../mask.cuh"
#include "../softmax.cuh"
#include "ptx.cuh"

namespace ulysses4j::hopper {

// A tile takes the fast path if all its pairs are visible and no lse is huge. Its lse is then
// stored in base 2, so that a weight takes one multiply-add and one exponential.
template <int kCount>
struct SoftmaxStats {
  static constexpr int kBytes = 2 * kCount * sizeof(float) + 16;

  // The values in registers. The producer loads them before it waits for a free buffer.
  struct Values {
    float lses[kCount / kLanes], deltas[kCount / kLanes];
    bool fast_path;

    __device__ Values(const Strip<kKeys>& strip, RowCoords coords, bool covered) {
      bool huge = false;
#pragma unroll
      for (int i = 0; i < kCount / kLanes; ++i) {
        const int query = coords.token + i * kLanes + lane();
        const bool inside = query < strip.other_end;
        lses[i] = inside ? *strip.p.lse.at<float>(coords.batch, query, coords.head) : 0;
        deltas[i] = inside ? *strip.p.delta.at<float>(coords.batch, query, coords.head) : 0;
        huge |= !(fabsf(lses[i]) * kLog2E < kLargestFused);
      }
      fast_path = !__any_sync(kAllLanes, huge) && covered;
    }
  };

  uint32_t base;

  __device__ void write(const Values& values) const {
#pragma unroll
    for (int i = 0; i < kCount / kLanes; ++i) {
      const uint32_t to = base + (i * kLanes + lane()) * sizeof(float);
      store_shared(to, __float_as_uint(values.lses[i] * (values.fast_path ? kLog2E : 1)));
      store_shared(to + kDeltasAt, __float_as_uint(values.deltas[i]));
    }
    if (lane() == 0) store_shared(base + kFastPathAt, uint32_t{values.fast_path});
  }

  __device__ bool is_fast_path() const { return uniform(load_shared_word(base + kFastPathAt)); }

  // These call visit(i, j, x, y) for each element x of a tile whose columns are the queries from
  // `first` on. y is the lse or the delta of that element's query.
  template <typename Visit>
  __device__ __forceinline__ void with_lses(int first, Fragment<16, 64>& tile, Visit visit) const {
    by_columns(base + first * sizeof(float), tile, visit);
  }

  template <typename Visit>
  __device__ __forceinline__ void with_deltas(int first, Fragment<16, 64>& tile,
                                              Visit visit) const {
    by_columns(base + kDeltasAt + first * sizeof(float), tile, visit);
  }

 private:
  static constexpr int kDeltasAt = kCount * sizeof(float), kFastPathAt = 2 * kDeltasAt;

  template <typename Visit>
  __device__ __forceinline__ static void by_columns(uint32_t from, Fragment<16, 64>& tile,
                                                    Visit visit) {
#pragma unroll
    for (int j = 0; j < tile.kLaneColumns; j += 2) {
      const float2 pair = load_shared_pair(from + tile.column(j) * sizeof(float));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        visit(i, j, tile(i, j), pair.x);
        visit(i, j + 1, tile(i, j + 1), pair.y);
      }
    }
  }
};

}  // namespace ulysses4j::hopper
