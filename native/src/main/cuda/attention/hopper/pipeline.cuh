// How tiles pass from the warps that fill a buffer to those that read it.
#pragma once

#include "launch.cuh"
#include "tile.cuh"

namespace ulysses4j::hopper {

// One warp's position in a ring of shared-memory buffers. Each buffer has two mbarriers: "full"
// completes when its data has arrived, and "empty" when every reading warp is done with it. If the
// kCluster blocks of a cluster fill each other's buffers, it waits for the readers in all of them.
template <int kStages, int kCluster = 1>
class BufferRing {
 public:
  static constexpr int kBytes = 2 * kStages * Mbarrier::kBytes;

  __device__ BufferRing(uint32_t barriers, const LaunchParams& launch)
      : barriers_(barriers), wait_limit_(launch.wait_limit) {}

  __device__ void initialize(int reading_warps, int filling_warps = 1) const {
#pragma unroll
    for (int i = 0; i < kStages; ++i) {
      barrier(i).initialize(filling_warps);
      barrier(kStages + i).initialize(reading_warps * kCluster);
    }
  }

  __device__ unsigned stage() const { return position_ % kLap; }

  __device__ void await_empty() const { barrier(kStages + stage()).wait(lap() ^ 1, wait_limit_); }

  // Returns the current buffer's "full" barrier, on which the warp must arrive once, and advances
  // to the next buffer.
  __device__ Mbarrier fill() {
    Mbarrier full = barrier(stage());
    advance();
    return full;
  }

  __device__ void await_full() const { barrier(stage()).wait(lap(), wait_limit_); }

  // Marks the current buffer as done for this warp, and advances. Only one lane arrives on the
  // barrier, so a __syncwarp must come first if the lanes read the buffer with ordinary loads.
  __device__ void release() {
    if (kCluster > 1) arrive_in_other_block(barrier(kStages + stage()));
    barrier(kStages + stage()).arrive();
    advance();
  }

 private:
  __device__ Mbarrier barrier(int index) const { return {barriers_ + index * Mbarrier::kBytes}; }
  __device__ uint32_t lap() const { return position_ / kLap % 2; }

  __device__ void advance() {
    ++position_;
    if (kStages < kLap && stage() == kStages) position_ += kLap - kStages;
  }

  // A lap takes a power of two of positions, so that no division is needed, and they may overflow.
  static constexpr int kLap = kStages == 3 ? 4 : kStages;
  static_assert((kLap & (kLap - 1)) == 0);

  uint32_t barriers_;
  const WaitLimit& wait_limit_;
  uint32_t position_ = 0;
};

// What the producer tells the consumers about a tile, so that they need no loop over tiles of their
// own. It is one word, which lies beside the tile's buffer.
struct TileNote {
  enum Flag : uint32_t {
    kFirst = 1,    // of its strip
    kLast = 2,     // of its strip
    kMasked = 4,   // some pair of the block's is hidden
    kPartial = 8,  // as the strip's list says
    kHuge = 16,    // an lse is too large for the fused exponent
    kNoTile = 32,  // the block's work has ended
  };
  static constexpr int kFlagBits = 6, kBytes = 4;

  uint32_t word;

  __device__ static TileNote of(int index) { return {static_cast<uint32_t>(index) << kFlagBits}; }

  __device__ static TileNote read(uint32_t address) {
    return {uniform<uint32_t>(load_shared_word(address))};
  }

  // The lane that writes the note is the one that signals the buffer's barrier.
  __device__ void write(uint32_t address) const {
    if (elect_one()) store_shared(address, word);
  }

  __device__ TileNote with(Flag flag, bool is_set) const { return {word | (is_set ? flag : 0)}; }
  __device__ bool has(uint32_t any_of) const { return (word & any_of) != 0; }
  __device__ int index() const { return word >> kFlagBits; }
};

template <typename Shape>
struct TmaSource {
  Shape tile;
  const TensorMap& map;
  Reuse reuse;
};

// The tokens of one document, and the number of tokens in the whole tensor.
struct DocumentRows {
  int start, end, length;
};

// Loads tiles with TMA. TMA fills rows past the end of a tensor with zeros, but knows nothing of
// documents, and a NaN in another document would survive multiplication by a weight of 0. So a
// tile that crosses an edge of its document first completes on the loader's own barrier. The loader
// zeroes the rows outside the document, and only then signals the consumers.
class TmaLoader {
 public:
  static constexpr int kBytes = Mbarrier::kBytes;

  __device__ TmaLoader(uint32_t barrier, const LaunchParams& launch)
      : landed_{barrier}, wait_limit_(launch.wait_limit) {}

  __device__ void initialize() const { landed_.initialize(1); }

  // Loads without zeroing. Use it where rows outside the document are masked or never stored. With
  // a kCluster of 2, both blocks must load the same tile, and each fetches half of its panels.
  template <int kCluster = 1, typename... Shapes>
  __device__ static void load(Mbarrier full, RowCoords coords, TmaSource<Shapes>... sources) {
    if (elect_one()) {
      full.arrive_expecting((Shapes::kBytes + ...));
      (load_panels<kCluster>(full, coords, sources), ...);
    }
  }

  // Loads, and zeroes the rows outside the document. The unmasked kernels have no documents.
  template <Kind kKind, int kCluster = 1, typename First, typename... Shapes>
  __device__ void load_document(Mbarrier full, RowCoords coords, DocumentRows document,
                                TmaSource<First> first, TmaSource<Shapes>... others) {
    constexpr int kRows = First::kRows;
    const int start = document.start - coords.token, end = document.end - coords.token;
    if (kKind == kUnmasked || (start <= 0 && (end >= kRows || document.end == document.length))) {
      return load<kCluster>(full, coords, first, others...);
    }
    load(landed_, coords, first, others...);
    landed_.wait(parity_, wait_limit_);
    parity_ ^= 1;
    const auto clear = [&](auto tile) {
      if (start > 0) tile.clear(0, start);
      tile.clear(max(end, 0), kRows);
    };
    (clear(first.tile), ..., clear(others.tile));
    fence_async_proxy();
    __syncwarp();
    full.arrive();
  }

 private:
  template <int kCluster, typename Shape>
  __device__ static void load_panels(Mbarrier full, RowCoords coords, TmaSource<Shape> source) {
    source.tile.for_each_panel([&](uint32_t to, int column) {
      if (kCluster == 1) {
        tma_load(to, source.map, coords, column, full, source.reuse);
      } else if (column / Shape::kPanelColumns % kCluster == cluster_rank()) {
        tma_multicast(to, source.map, coords, column, full, source.reuse);
      }
    });
  }

  Mbarrier landed_;
  const WaitLimit& wait_limit_;
  uint32_t parity_ = 0;
};

}  // namespace ulysses4j::hopper
