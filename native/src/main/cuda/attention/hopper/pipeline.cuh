// How tiles pass from the producer's warp to the consumers.
#pragma once

#include "launch.cuh"
#include "tile.cuh"

namespace ulysses4j::hopper {

// One warp's place in a ring of buffers. Each buffer has a barrier that says it is full, and one
// that says that every consumer's warp is done with it.
template <int kStages>
class Ring {
 public:
  static constexpr int kBytes = 2 * kStages * Mbarrier::kBytes;

  __device__ Ring(uint32_t barriers, const Launch& launch)
      : barriers_(barriers), patience_(launch.patience) {}

  __device__ void initialize(int consumer_warps) const {
#pragma unroll
    for (int i = 0; i < kStages; ++i) {
      barrier(i).initialize(1);
      barrier(kStages + i).initialize(consumer_warps);
    }
  }

  __device__ int stage() const { return turn_ % kStages; }

  __device__ void await_empty() const {
    barrier(kStages + stage()).wait(turn_ / kStages ^ 1, patience_);
  }

  // Returns the barrier that the producer must arrive on, once, and moves on.
  __device__ Mbarrier fill() {
    Mbarrier full = barrier(stage());
    advance();
    return full;
  }

  __device__ void await_full() const { barrier(stage()).wait(turn_ / kStages, patience_); }

  // Only one lane arrives, so the others' ordinary reads need a __syncwarp first.
  __device__ void release() {
    barrier(kStages + stage()).arrive();
    advance();
  }

 private:
  __device__ Mbarrier barrier(int index) const { return {barriers_ + index * Mbarrier::kBytes}; }
  __device__ void advance() { turn_ = (turn_ + 1) % (2 * kStages); }

  uint32_t barriers_;
  const Patience& patience_;
  uint32_t turn_ = 0;
};

template <typename Shape>
struct Source {
  Shape tile;
  const TensorMap& map;
};

// TMA fills what lies past a tensor with zeros, but knows nothing of documents. A NaN in the next
// one would get through a weight of 0, so a tile that reaches into it lands on a barrier of the
// loader's own, and is passed on once those rows are cleared.
class Loader {
 public:
  static constexpr int kBytes = Mbarrier::kBytes;

  __device__ Loader(uint32_t barrier, const Launch& launch)
      : landed_{barrier}, patience_(launch.patience) {}

  __device__ void initialize() const { landed_.initialize(1); }

  // For tiles whose rows past the document are masked or never stored.
  template <typename... Shapes>
  __device__ static void load(Mbarrier full, Place place, Source<Shapes>... sources) {
    if (elected()) {
      full.arrive_expecting((Shapes::kBytes + ...));
      (sources.tile.load(sources.map, place, full), ...);
    }
  }

  // The document ends at `end`, in tensors of `length` tokens.
  template <typename... Shapes>
  __device__ void load_document(Mbarrier full, Place place, int end, int length,
                                Source<Shapes>... sources) {
    const int rows = end - place.token;
    const bool strays = end < length && ((rows < Shapes::kRows) || ...);
    load(strays ? landed_ : full, place, sources...);
    if (!strays) return;
    landed_.wait(parity_, patience_);
    parity_ ^= 1;
    (sources.tile.clear_from(rows), ...);
    fence_async_proxy();
    __syncwarp();
    full.arrive();
  }

 private:
  Mbarrier landed_;
  const Patience& patience_;
  uint32_t parity_ = 0;
};

}  // namespace ulysses4j::hopper
