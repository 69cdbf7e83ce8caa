// Chooses the scales of an int8 page's new rows. Int8Levels.java is the CPU's twin, and explains
// the terms and the constants. Every function is for a whole warp.
#pragma once

#include "ptx.cuh"

namespace ulysses4j {

constexpr int kDepth = 16;
constexpr int kOrdinaryWeight = 4;
constexpr float kMostLoss = 5.5f;
constexpr float kLargestBf16 = 0x1.fep127f;

struct Profile {
  float rms, peak;
};

// element(d) gives the row.
template <typename Elements>
__device__ inline Profile profile_of(Elements element, int dim) {
  float largest = 0;
  for (int d = lane(); d < dim; d += kLanes) largest = fmaxf(largest, fabsf(element(d)));
  largest = max_of_lanes<kLanes>(largest);
  const float unit = largest == 0 ? 1 : largest;  // keeps the squares within range
  float squares = 0;
  for (int d = lane(); d < dim; d += kLanes) {
    float ratio = element(d) / unit;
    squares = fmaf(ratio, ratio, squares);
  }
  const float rms = unit * sqrtf(sum_of_lanes<kLanes>(squares) / dim);
  if (!(rms > 0)) return {rms, NAN};

  float heights = 0, nonzero = 0;
  for (int d = lane(); d < dim; d += kLanes) {
    const float x = element(d);
    const int exponent = (__float_as_int(x / rms) >> 23 & 0xff) - 127;
    heights += max(0, kDepth + exponent);
    nonzero += x != 0;
  }
  heights = sum_of_lanes<kLanes>(heights);
  nonzero = sum_of_lanes<kLanes>(nonzero);
  return {rms, kDepth - 0.5f - heights / fmaxf(nonzero, dim / 4.f)};
}

// A page's kinds of row, one in each lane. Their peaks lie more than a bit apart, so they fit.
struct Kinds {
  float tolerance;
  int count = 0;
  float peak = NAN, level = NAN;  // fmaxf and comparisons pass over the unused lanes

  __device__ explicit Kinds(int dim) : tolerance(1 + 6 / sqrtf(dim)) {}

  // Returns a mask of the lanes.
  __device__ unsigned matching(float row_peak) const {
    return __ballot_sync(kAllLanes, fabsf(peak - row_peak) <= tolerance);
  }

  __device__ void add(float new_peak, float new_level) {
    if (lane() == count++) {
      peak = new_peak;
      level = rintf(new_level);
    }
  }

  // Adds the kind of the first of these rows, which follow so many others in the page.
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

  // For a row whose kind is here.
  __device__ float scale_of(Profile row) const {
    const int row_level = __shfl_sync(kAllLanes, level, __ffs(matching(row.peak)) - 1);
    return fminf(ldexpf(row.rms, -row_level), kLargestBf16);
  }
};

}  // namespace ulysses4j
