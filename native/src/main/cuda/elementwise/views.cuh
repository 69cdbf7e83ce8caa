// Pairs of strided views (a target and a source), of which one launch handles many. Each thread
// handles one unit of one pair. A unit is a few adjacent bytes or elements that can be accessed
// as a vector. ViewPairLauncher.java writes these structs.
#pragma once

#include <cstdint>

namespace ulysses4j {

constexpr int kAxes = 4;
constexpr int kThreads = 256;

// The codes of ViewPairLauncher.codeOf.
enum class Type : uint8_t { kF32, kBf16, kF16, kF64, kI32, kI64, kU8, kBool };

struct ViewPair {
  char* target;
  union {
    const char* source;
    uint64_t pattern;  // for a fill: the element, repeated
  };
  // Innermost axis first. Strides count bytes, and sizes count units.
  int64_t target_strides[kAxes];
  int64_t source_strides[kAxes];
  uint32_t sizes[kAxes];
  uint32_t units;
  uint32_t first_block;
  uint8_t axes;
  uint8_t unit;  // a unit's size: bytes for a copy or a fill, elements for a cast or an add
  Type target_type;
  Type source_type;
};
static_assert(sizeof(ViewPair) == 112);

template <int kCapacity>
struct Batch {
  int64_t count;
  ViewPair pairs[kCapacity];

  // Finds this block's pair. Each pair has its own range of blocks, sized for that pair, so small
  // pairs are not padded to the size of the largest.
  __device__ const ViewPair& pair_of_block() const {
    int low = 0;
    for (int high = static_cast<int>(count); high - low > 1;) {
      int middle = (low + high) / 2;
      if (pairs[middle].first_block <= blockIdx.x) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return pairs[low];
  }
};

// Calls work(pair, target offset, source offset) for this thread's unit, if it has one.
template <int kCapacity, typename Work>
__device__ __forceinline__ void for_own_unit(const Batch<kCapacity>& batch, Work work) {
  const ViewPair& pair = batch.pair_of_block();
  uint32_t rest = (blockIdx.x - pair.first_block) * kThreads + threadIdx.x;
  if (rest >= pair.units) return;
  int64_t target = 0;
  int64_t source = 0;
  int last = pair.axes - 1;
#pragma unroll 1
  for (int axis = 0; axis < last; ++axis) {
    uint32_t index = rest % pair.sizes[axis];
    rest /= pair.sizes[axis];
    target += index * pair.target_strides[axis];
    source += index * pair.source_strides[axis];
  }
  work(pair, target + rest * pair.target_strides[last], source + rest * pair.source_strides[last]);
}

}  // namespace ulysses4j
