// How one warp adds 16 x 64 values to dQ.
#pragma once

#include "../store.cuh"
#include "launch.cuh"
#include "tile.cuh"

namespace ulysses4j::hopper {

// Full boxes of 16 x 32 are added with TMA's bulk reduce-add. The rows of dq's tensor map run
// through every head and batch row, so TMA would not clip a partial box. Those are added from
// registers with atomics instead.
struct QueryGradient {
  static constexpr int kBoxColumns = kLineBytes / sizeof(float);
  static constexpr int kBoxBytes = 16 * kLineBytes;
  static constexpr int kBytes = 2 * kBoxBytes;

  const Params& p;
  const LaunchParams& launch;
  uint32_t staged;  // the address of this warp's staging buffer in shared memory

  __device__ __forceinline__ void add(RowCoords coords, int end, int column,
                                      Fragment<16, kPanelColumns>& dq) const {
    if (coords.token + 16 > end || (p.dim % kBoxColumns != 0 && column + kPanelColumns > p.dim)) {
      add_atomically({p.dq, coords.batch, coords.head, coords.token, end, column, p.dim, true}, dq,
                     p.scale);
      return;
    }
    await_store_sources();
    __syncwarp();  // TMA has read the previous values
    stage(dq);
    fence_async_proxy();
    __syncwarp();  // every lane has staged its values
    if (elect_one()) {
      const MapStep &batch = launch.dq_batch, &head = launch.dq_head;
      const int y = coords.token + coords.batch * batch.rows + coords.head * head.rows;
      const int x = column + coords.batch * batch.columns + coords.head * head.columns;
      if (column < p.dim) tma_reduce_add(launch.dq, y, x, staged);
      if (column + kBoxColumns < p.dim)
        tma_reduce_add(launch.dq, y, x + kBoxColumns, staged + kBoxBytes);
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
