// How one warp adds 16 x 64 values to dQ.
#pragma once

#include "launch.cuh"
#include "tile.cuh"

namespace ulysses4j::hopper {

// Whole boxes of 16 x 32 go by bulk reduce-add. The map's rows run through every head and batch
// row, so TMA would not clip the others, and those are added from the registers.
struct QueryGradient {
  static constexpr int kBoxColumns = kLineBytes / sizeof(float);
  static constexpr int kBoxBytes = 16 * kLineBytes;
  static constexpr int kBytes = 2 * kBoxBytes;

  const Params& p;
  const Launch& launch;
  uint32_t staged;  // this warp's own

  __device__ __forceinline__ void add(Place place, int end, int column,
                                      Fragment<16, kPanelColumns>& dq) const {
    if (place.token + 16 > end || (p.dim % kBoxColumns != 0 && column + kPanelColumns > p.dim)) {
      add_atomically({p.dq, place.batch, place.head, place.token, end, column, p.dim, true, true},
                     dq, p.scale);
      return;
    }
    await_store_sources();
    __syncwarp();  // the last values have left
    stage(dq);
    fence_async_proxy();
    __syncwarp();  // these are whole
    if (elected()) {
      const Step &batch = launch.dq_batch, &head = launch.dq_head;
      const int y = place.token + place.batch * batch.rows + place.head * head.rows;
      const int x = column + place.batch * batch.columns + place.head * head.columns;
      if (column < p.dim) add_box(launch.dq, y, x, staged);
      if (column + kBoxColumns < p.dim) add_box(launch.dq, y, x + kBoxColumns, staged + kBoxBytes);
      commit_stores();
    }
  }

 private:
  // The swizzle would put the same eight columns of two adjacent rows in the same banks, so odd
  // rows store their groups of columns in another order.
  __device__ __forceinline__ void stage(Fragment<16, kPanelColumns>& dq) const {
    const int row = dq.row(0);
    const bool odd = row % 2;
    const uint32_t origin =
        staged + row * kLineBytes + ((lane() % 4 * 8) ^ (row * 16) ^ (odd ? 64 : 0));
#pragma unroll
    for (int i = 0; i < 2; ++i) {
#pragma unroll
      for (int n = 0; n < 8; ++n) {
        const int j = 2 * n, other = 2 * (n ^ 2);
        store_shared_pair((origin ^ (n % 4 * 32)) + n / 4 * kBoxBytes + i * kSwizzleBytes,
                          p.scale * (odd ? dq(i, other) : dq(i, j)),
                          p.scale * (odd ? dq(i, other + 1) : dq(i, j + 1)));
      }
    }
  }
};

}  // namespace ulysses4j::hopper
