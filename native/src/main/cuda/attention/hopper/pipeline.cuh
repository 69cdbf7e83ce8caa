// How tiles pass from the producer warp to the consumer warps.
#pragma once

#include "launch.cuh"
#include "tile.cuh"

namespace ulysses4j::hopper {

// One warp's position in a ring of shared-memory buffers. Each buffer has two mbarriers: "full"
// completes when its data has arrived, and "empty" when every consumer warp is done with it.
template <int kStages>
class BufferRing {
 public:
  static constexpr int kBytes = 2 * kStages * Mbarrier::kBytes;

  __device__ BufferRing(uint32_t barriers, const LaunchParams& launch)
      : barriers_(barriers), wait_limit_(launch.wait_limit) {}

  __device__ void initialize(int consumer_warps) const {
#pragma unroll
    for (int i = 0; i < kStages; ++i) {
      barrier(i).initialize(1);
      barrier(kStages + i).initialize(consumer_warps);
    }
  }

  __device__ int stage() const { return position_ % kStages; }

  __device__ void await_empty() const {
    barrier(kStages + stage()).wait(position_ / kStages ^ 1, wait_limit_);
  }

  // Returns the current buffer's "full" barrier, on which the producer must arrive once, and
  // advances to the next buffer.
  __device__ Mbarrier fill() {
    Mbarrier full = barrier(stage());
    advance();
    return full;
  }

  __device__ void await_full() const { barrier(stage()).wait(position_ / kStages, wait_limit_); }

  // Marks the current buffer as done for this warp, and advances. Only one lane arrives on the
  // barrier, so a __syncwarp must come first if the lanes read the buffer with ordinary loads.
  __device__ void release() {
    barrier(kStages + stage()).arrive();
    advance();
  }

 private:
  __device__ Mbarrier barrier(int index) const { return {barriers_ + index * Mbarrier::kBytes}; }
  __device__ void advance() { position_ = (position_ + 1) % (2 * kStages); }

  uint32_t barriers_;
  const WaitLimit& wait_limit_;
  uint32_t position_ = 0;
};

template <typename Shape>
struct TmaSource {
  Shape tile;
  const TensorMap& map;
};

// Loads tiles with TMA. TMA fills rows past the end of a tensor with zeros, but knows nothing of
// documents, and a NaN in the next document would survive multiplication by a weight of 0. So a
// tile that crosses the end of its document first completes on the loader's own barrier. The loader
// zeroes the rows past the end, and only then signals the consumers.
class TmaLoader {
 public:
  static constexpr int kBytes = Mbarrier::kBytes;

  __device__ TmaLoader(uint32_t barrier, const LaunchParams& launch)
      : landed_{barrier}, wait_limit_(launch.wait_limit) {}

  __device__ void initialize() const { landed_.initialize(1); }

  // Loads without zeroing. Use it where rows past the document are masked or never stored.
  template <typename... Shapes>
  __device__ static void load(Mbarrier full, RowCoords coords, TmaSource<Shapes>... sources) {
    if (elect_one()) {
      full.arrive_expecting((Shapes::kBytes + ...));
      (sources.tile.load(sources.map, coords, full), ...);
    }
  }

  // Loads and zeroes the rows from token `end` on. `length` is the number of tokens in the tensors.
  template <typename... Shapes>
  __device__ void load_document(Mbarrier full, RowCoords coords, int end, int length,
                                TmaSource<Shapes>... sources) {
    const int rows = end - coords.token;
    const bool crosses_end = end < length && ((rows < Shapes::kRows) || ...);
    load(crosses_end ? landed_ : full, coords, sources...);
    if (!crosses_end) return;
    landed_.wait(parity_, wait_limit_);
    parity_ ^= 1;
    (sources.tile.clear_from(rows), ...);
    fence_async_proxy();
    __syncwarp();
    full.arrive();
  }

 private:
  Mbarrier landed_;
  const WaitLimit& wait_limit_;
  uint32_t parity_ = 0;
};

}  // namespace ulysses4j::hopper
