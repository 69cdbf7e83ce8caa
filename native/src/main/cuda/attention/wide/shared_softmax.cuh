// The online softmax of a strip whose output is divided among all warps. The block's last four
// warps, called the scorers, have the scores of 16 whole rows each. They pass the weights and the
// rows' factors to all warps through shared memory.
#pragma once

#include "../mask.cuh"
#include "../output.cuh"
#include "../scores.cuh"
#include "tiles.cuh"

namespace ulysses4j::wide {

template <typename T>
class SharedSoftmax {
  // One float for each row of the strip.
  struct RowFactors {
    float of_row[kTile];

    __device__ void store(const float (&factors)[2]) {
      if (lane() % 4 != 0) return;
      of_row[first_row() + Scores::row(0)] = factors[0];
      of_row[first_row() + Scores::row(1)] = factors[1];
    }

    template <int kLaneRows>
    __device__ void read(int first, float (&factors)[kLaneRows]) const {
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) factors[i] = of_row[first + Scores::row(i)];
    }
  };

  struct Memory {
    SharedWeights<T> weights;
    RowFactors rescaling, own, stored;
  };

 public:
  using Scores = Fragment<16, kTile>;
  static constexpr int kBytes = sizeof(Memory);

  __device__ SharedSoftmax(const Strip<kQueries>& strip, uint32_t memory)
      : strip_(strip), memory_(shared_object<Memory>(memory)) {}

  __device__ static bool is_scorer() { return uniform(warp()) >= 4; }

  // A scorer's first row.
  __device__ static int first_row() { return warp() % 4 * 16; }

  // A scorer turns its products Q Kᵀ into weights, and stores them. A barrier must separate this
  // from weights() and rescaling(), both before and after.
  __device__ __forceinline__ void absorb(Scores& s, int key, bool partial) {
    const Params& p = strip_.p;
    const int query = strip_.start + first_row();
    const ScoreTile<kQueries, true, 16, kTile, kIsF32<T>> tile(strip_, strip_.head, query, key);
    tile.score(s);
    mask_if_needed(s, strip_, strip_.head, query, key, partial);
    const auto rescaling = softmax_.absorb(s, p.deferred_scale);  // S becomes P
    tile.drop_out(s);
    memory_.weights.store(first_row(), 0, s);
    memory_.rescaling.store({rescaling.is_needed ? rescaling.factors[0] : 1,
                             rescaling.is_needed ? rescaling.factors[1] : 1});
  }

  __device__ const SharedWeights<T>& weights() const { return memory_.weights; }

  // What the output so far must be multiplied by, in kRows rows from `first` on.
  template <int kRows>
  __device__ __forceinline__ auto rescaling(int first) const {
    typename LazySoftmax<kRows>::Rescaling rescaling;
    memory_.rescaling.read(first, rescaling.factors);
    bool changes = false;
#pragma unroll
    for (float factor : rescaling.factors) changes |= factor != 1;
    rescaling.is_needed = __any_sync(kAllLanes, changes);
    return rescaling;
  }

  // Stores the lse, and returns the factors of kRows rows from `first` on. All warps must call it.
  template <int kRows>
  __device__ __forceinline__ OutputFactors<kRows> finish(int first) {
    if (is_scorer()) {
      const OutputFactors<16> mine =
          finish_lse(strip_.p, strip_.batch, strip_.head, strip_.start + first_row(), strip_.end,
                     softmax_.finish(strip_.p, strip_.head));
      memory_.own.store(mine.own);
      memory_.stored.store(mine.stored);
    }
    __syncthreads();  // every scorer has stored its factors
    OutputFactors<kRows> factors;
    memory_.own.read(first, factors.own);
    memory_.stored.read(first, factors.stored);
    return factors;
  }

 private:
  const Strip<kQueries>& strip_;
  Memory& memory_;
  LazySoftmax<16, kIsF32<T>> softmax_;
};

}  // namespace ulysses4j::wide
