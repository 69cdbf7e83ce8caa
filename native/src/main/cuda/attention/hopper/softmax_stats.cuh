// Passes the lse and delta of a tile of queries from the producer to the consumers.
#pragma once

#include "../scores.cuh"
#include "pipeline.cuh"

namespace ulysses4j::hopper {

// Each query also has an offset, with which a weight takes one multiply-add and one exponential. It
// is the lse in base 2. If the tile's note says kHuge, it is 0, and the consumers subtract the lse
// first (see kLargestFused).
template <int kCount>
struct SoftmaxStats {
  static constexpr int kDeltasAt = kCount * sizeof(float), kOffsetsAt = 2 * kDeltasAt,
                       kNoteAt = 3 * kDeltasAt;
  static constexpr int kBytes = kNoteAt + 16;
  static constexpr int kPerLane = (kCount + kLanes - 1) / kLanes;

  // The values in registers. The producer loads them before it waits for a free buffer.
  struct Values {
    float lses[kPerLane], deltas[kPerLane];

    __device__ Values(const Params& p, RowCoords coords, int start, int end) {
      end = min(end, coords.token + kCount);
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        const int query = coords.token + i * kLanes + lane();
        const bool inside = query >= start && query < end;
        lses[i] = inside ? *p.lse.at<float>(coords.batch, query, coords.head) : 0;
        deltas[i] = inside ? *p.delta.at<float>(coords.batch, query, coords.head) : 0;
      }
    }

    __device__ bool any_is_huge() const {
      bool huge = false;
#pragma unroll
      for (float lse : lses) huge |= lse != -INFINITY && !(fabsf(lse) * kLog2E < kLargestFused);
      return __any_sync(kAllLanes, huge);
    }
  };

  uint32_t base;

  __device__ void write(const Values& values, TileNote note) const {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (i * kLanes + lane() >= kCount) break;
      const float lse = values.lses[i];
      // A row that sees no key gets +inf, as in minus_lse.
      const float offset = note.has(TileNote::kHuge) ? 0
                           : lse == -INFINITY        ? INFINITY
                                                     : lse * kLog2E;
      const uint32_t to = base + (i * kLanes + lane()) * sizeof(float);
      store_shared(to, __float_as_uint(lse));
      store_shared(to + kOffsetsAt, __float_as_uint(offset));
      store_shared(to + kDeltasAt, __float_as_uint(values.deltas[i]));
    }
    note.write(base + kNoteAt);
  }

  __device__ TileNote note() const { return TileNote::read(base + kNoteAt); }

  // The statistics of kColumns queries of the tile, from `first` on.
  template <int kColumns>
  __device__ ColumnStatistics<kColumns> from(int first) const {
    const uint32_t lses = base + first * sizeof(float);
    return {lses, lses + kDeltasAt};
  }

  template <int kColumns>
  __device__ ColumnValues<kColumns> offsets(int first) const {
    return ColumnValues<kColumns>(base + kOffsetsAt + first * sizeof(float));
  }
};

}  // namespace ulysses4j::hopper
