// Chooses the scales of an int8 page's new rows. Int8Levels.java does the same on the CPU, and
// explains the constants and the terms peak, level and kind. All lanes of a warp must call each
// function together.
#pragma once

#include "../ptx.cuh"

namespace ulysses4j {

constexpr int kDepth = 16;
constexpr int kOrdinaryWeight = 4;
constexpr float kMostLoss = 5.5f;
constexpr float kLargestBf16 = 0x1.fep127f;

struct Profile {
  float rms, peak;
};

// Each group of kWidth lanes has a row. for_own(add) calls add(x) for this lane's elements of it.
template <int kWidth, typename ForOwn>
__device__ inline Profile profile_of(int dim, ForOwn for_own) {
  float largest = 0;
  for_own([&](float x) { largest = fmaxf(largest, fabsf(x)); });
  largest = max_of_lanes<kWidth>(largest);
  const float divisor = largest == 0 ? 1 : largest;  // keeps the squares within range
  float squares = 0;
  for_own([&](float x) {
    const float ratio = x / divisor;
    squares = fmaf(ratio, ratio, squares);
  });
  const float rms = divisor * sqrtf(sum_of_lanes<kWidth>(squares) / dim);

  float heights = 0, nonzero = 0;
  for_own([&](float x) {
    const int exponent = (__float_as_int(x / rms) >> 23 & 0xff) - 127;
    heights += max(0, kDepth + exponent);
    nonzero += x != 0;
  });
  heights = sum_of_lanes<kWidth>(heights);
  nonzero = sum_of_lanes<kWidth>(nonzero);
  return {rms, rms > 0 ? kDepth - 0.5f - heights / fmaxf(nonzero, dim / 4.f) : NAN};
}

// The kinds of row in a page, one in each lane. The peaks of any two kinds differ by more than one
// bit, so there are never more kinds than lanes.
struct Kinds {
  float tolerance;
  int count = 0;
  float peak = NAN, level = NAN;  // NaN in unused lanes, which fmaxf and comparisons ignore

  __device__ explicit Kinds(int dim) : tolerance(1 + 6 / sqrtf(dim)) {}

  // Returns the mask of the lanes whose kind matches this peak.
  __device__ unsigned matching(float row_peak) const {
    return __ballot_sync(kAllLanes, fabsf(peak - row_peak) <= tolerance);
  }

  __device__ void add(float new_peak, float new_level) {
    if (lane() == count++) {
      peak = new_peak;
      level = rintf(new_level);
    }
  }

  // Adds a kind for rows[0]. `before` is the number of rows that precede it in the page.
  __device__ void add_new(const Profile* rows, int row_count, int before) {
    const float new_peak = rows[0].peak;
    if (count == 0) return add(new_peak, 0);
    const float top = max_of_lanes<kLanes>(level);
    const float typical = max_of_lanes<kLanes>(level - peak);
    float alike = 0;
    for (int i = lane(); i < row_count; i += kLanes) {
      alike += fabsf(rows[i].peak - new_peak) <= tolerance;
    }
    alike = sum_of_lanes<kLanes>(alike);
    const float rarity = log2f((before + row_count - alike) / alike) / 2;
    const float gap = new_peak + typical - top;
    const float best =
        ((gap > 0 ? new_peak + rarity : top - typical - rarity) - kOrdinaryWeight) / 2;
    const float loss = fminf(fmaxf(best, 0), fabsf(gap));
    add(new_peak, loss > kMostLoss ? top : new_peak + typical - copysignf(loss, gap));
  }

  // The row's kind must have been added.
  __device__ float scale_of(Profile row) const {
    const int row_level = __shfl_sync(kAllLanes, level, __ffs(matching(row.peak)) - 1);
    return fminf(ldexpf(row.rms, -row_level), kLargestBf16);
  }
};

}  // namespace ulysses4j
