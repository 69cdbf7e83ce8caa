// Moves a warp's fragment between its registers and a tensor in global memory.
#pragma once

#include "fragment.cuh"
#include "params.cuh"

namespace ulysses4j {

// A fragment's place in a tensor: its first row is token `start`, and its first column is `column`.
// Tokens from `end` on and columns from `dim` on are left out.
struct Destination {
  const Rows& rows;
  int batch, head, start, end, column, dim;
  bool is_f32;

  // How many columns this lane may touch in one of the fragment's rows, from `first` on.
  __device__ int room(int row, int first) const {
    return start + row < end ? dim - column - first : 0;
  }

  template <typename T>
  __device__ T* at(int row, int first) const {
    return rows.at<T>(batch, start + row, head) + column + first;
  }
};

// Calls visit(i) for each of a lane's rows. This is a recursion because nvcc may decline to unroll
// a loop over long rows, which would move the fragment to local memory.
template <int kLaneRows, typename Visit>
__device__ __forceinline__ void for_each_row(Visit visit) {
  if constexpr (kLaneRows > 1) for_each_row<kLaneRows - 1>(visit);
  visit(kLaneRows - 1);
}

// Stores row i of each lane as 16-bit elements. Neighbouring lanes first swap a pair, so that each
// instruction writes whole 32-byte sectors.
template <typename T, int kRows, int kColumns>
__device__ __forceinline__ void store_sectors(const Destination& to, Fragment<kRows, kColumns>& x,
                                              int i) {
  const bool odd = lane() % 2;
  const int first = lane() % 2 * 8 + lane() % 4 / 2 * 4, room = to.room(x.row(i), first);
  T* row = to.at<T>(x.row(i), first);
#pragma unroll
  for (int j = 0; j < x.kLaneColumns; j += 4) {
    const uint32_t left = pack<T>(x(i, j), x(i, j + 1)), right = pack<T>(x(i, j + 2), x(i, j + 3));
    const uint32_t swapped = __shfl_xor_sync(kAllLanes, odd ? left : right, 1);
    const uint2 quad{odd ? swapped : left, odd ? right : swapped};
    if (4 * j < room) *reinterpret_cast<uint2*>(row + 4 * j) = quad;
  }
}

// Stores a fragment. Without kAligned it stores one element at a time, which needs no alignment.
template <typename T, bool kAligned, int kRows, int kColumns>
__device__ __forceinline__ void store(const Destination& to, Fragment<kRows, kColumns>& x) {
  for_each_row<kRows / 8>([&](int i) {
    if (kAligned && !to.is_f32) return store_sectors<T>(to, x, i);
    const int room = to.room(x.row(i), x.column(0));
    float* floats = to.at<float>(x.row(i), x.column(0));
    T* halves = to.at<T>(x.row(i), x.column(0));
#pragma unroll
    for (int j = 0; j < kColumns / 4; j += kAligned ? 2 : 1) {
      const int offset = j / 2 * 8 + j % 2;
      if (offset >= room) continue;
      if constexpr (kAligned) {
        *reinterpret_cast<float2*>(floats + offset) = {x(i, j), x(i, j + 1)};
      } else if (to.is_f32) {
        floats[offset] = x(i, j);
      } else {
        halves[offset] = T(x(i, j));
      }
    }
  });
}

// Adds an f32 tensor's contents to a fragment. Those of the lane's row i are multiplied by
// weight(i).
template <bool kAligned, int kRows, int kColumns, typename Weight>
__device__ __forceinline__ void add_stored(const Destination& from, Fragment<kRows, kColumns>& x,
                                           Weight weight) {
  for_each_row<kRows / 8>([&](int i) {
    const int room = from.room(x.row(i), x.column(0));
    const float* row = from.at<float>(x.row(i), x.column(0));
#pragma unroll
    for (int j = 0; j < kColumns / 4; j += 2) {
      // In a wide fragment, this branch limits the loads in flight to what the registers can hold.
      if (kColumns > 128 && j % 32 == 0 && 4 * j >= room) break;
      float2 old{};
      if constexpr (kAligned) {
        if (4 * j < room) old = *reinterpret_cast<const float2*>(row + 4 * j);
      } else {
        if (4 * j < room) old.x = row[4 * j];
        if (4 * j + 1 < room) old.y = row[4 * j + 1];
      }
      x(i, j) = fmaf(old.x, weight(i), x(i, j));
      x(i, j + 1) = fmaf(old.y, weight(i), x(i, j + 1));
    }
  });
}

// Stores factor * x as a gradient, or adds it to the gradient. No other block may touch these rows.
template <typename T, bool kAligned, int kRows, int kColumns>
__device__ __forceinline__ void write_gradient(const Destination& to, Fragment<kRows, kColumns>& x,
                                               float factor, bool adds) {
  x.for_each([&](int, int, float& value) { value *= factor; });
  if (adds) add_stored<kAligned>(to, x, [](int) { return 1.f; });
  store<T, kAligned>(to, x);
}

// Adds factor * x to an f32 tensor with atomics. The lanes of two neighbouring rows first swap an
// element, so that each instruction adds to whole 32-byte sectors.
template <int kRows, int kColumns>
__device__ __forceinline__ void add_atomically(const Destination& to, Fragment<kRows, kColumns>& x,
                                               float factor) {
  int odd = lane() / 4 % 2;
  int first = to.column + x.column(0) + odd;
#pragma unroll
  for (int i = 0; i < x.kLaneRows; ++i) {
    int token = to.start + x.row(i) - odd;
    float* upper = to.rows.at<float>(to.batch, token, to.head) + first;
    float* lower = to.rows.at<float>(to.batch, token + 1, to.head) + first;
#pragma unroll
    for (int j = 0; j < x.kLaneColumns; j += 2) {
      float swapped = __shfl_xor_sync(kAllLanes, odd ? x(i, j) : x(i, j + 1), 4);
      bool inside = first + 4 * j < to.dim;
      if (inside && token < to.end)
        add_atomically(upper + 4 * j, factor * (odd ? swapped : x(i, j)));
      if (inside && token + 1 < to.end) {
        add_atomically(lower + 4 * j, factor * (odd ? x(i, j + 1) : swapped));
      }
    }
  }
}

}  // namespace ulysses4j
