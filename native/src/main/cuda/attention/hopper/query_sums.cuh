// The f32 scratch in which the backward kernel sums dQ, and the kernel that turns it into dQ.
//
// The scratch is [batch, heads, tiles of queries], and holds each tile in the order of the consumer
// warps' registers. So a warp stages its part with 16-byte stores and no arithmetic, and one bulk
// reduction adds a whole warpgroup's part. The last tile leaves out the parts past the last query.
#pragma once

#include "../store.cuh"
#include "launch.cuh"

namespace ulysses4j::hopper {

// The two warpgroups divide a tile of 128 queries by queries, and any other by columns. wgmma's
// result has 64 rows, so a tile of 80 queries is computed transposed.
template <int kTile, int kDim>
struct QuerySums {
  static constexpr int kWarps = 2 * kGroupWarps;
  static constexpr bool kSplitsQueries = kTile == 128, kTransposed = kTile % 64 != 0;
  static constexpr int kPartColumns = kTile * kDim / (kWarps * 16);
  static constexpr int kPartFloats = 16 * kPartColumns, kPartBytes = kPartFloats * sizeof(float);
  static_assert(!kTransposed || kDim == 128);

  // What one warp computes.
  using Part = Fragment<16, kPartColumns>;

  // Where a warp's part starts in the tile.
  __device__ static int first_query(int warp) {
    return kTransposed ? 0 : 16 * (kSplitsQueries ? warp : warp % kGroupWarps);
  }

  __device__ static int first_column(int warp) {
    return kTransposed ? 16 * warp : kSplitsQueries ? 0 : warp / kGroupWarps * kPartColumns;
  }

  __device__ static unsigned tiles(const Params& p) { return (p.queries + kTile - 1u) / kTile; }

  // The queries of a head are padded to a multiple of this.
  static constexpr int kPadding = kTransposed ? kTile : 16;

  __device__ static int padded_queries(const Params& p) {
    return (p.queries + kPadding - 1u) / kPadding * kPadding;
  }

  // How many of a warpgroup's parts the scratch has room for.
  __device__ static int parts(const Params& p, int tile, int group) {
    const int queries = padded_queries(p) - tile * kTile - first_query(group * kGroupWarps);
    return kTransposed ? kGroupWarps : min(max(queries, 0), 64) / 16;
  }

  __device__ static bool has_part(const Params& p, int tile, int warp) {
    return warp % kGroupWarps < parts(p, tile, warp / kGroupWarps);
  }

  __device__ static float* part_of(const Params& p, const LaunchParams& launch, int batch, int head,
                                   int tile, int warp) {
    const int64_t query = int64_t{batch * p.heads + head} * padded_queries(p) + tile * kTile;
    const int part = warp / kGroupWarps * parts(p, tile, 0) + warp % kGroupWarps;
    return launch.query_sums + query * kDim + part * kPartFloats;
  }

  // Calls visit(offset, quad) for each four registers of a lane. The offset counts floats.
  template <typename Visit>
  __device__ __forceinline__ static void for_each_quad(Part& part, Visit visit) {
#pragma unroll
    for (int n = 0; n < kPartColumns / 8; ++n) visit(4 * (n * kLanes + lane()), part.tiles[0][n]);
  }

  // Zeroes the tile's queries outside [start, end).
  __device__ __forceinline__ static void keep_only(Part& part, int warp, int start, int end) {
    part.for_each([&](int i, int j, float& x) {
      const int query = first_query(warp) + (kTransposed ? part.column(j) : part.row(i));
      x = query >= start && query < end ? x : 0;
    });
  }

  // Returns a part with the queries as its rows.
  __device__ __forceinline__ static auto read(const float* from) {
    if constexpr (kTransposed) {
      Fragment<kTile, 16> part;
      part.for_each([&](int i, int j, float& x) {
        const int query = part.row(0), column = part.column(j);
        x = __ldg(from + 4 * (i * kLanes + column % 8 * 4 + query / 2) + j / 2 * 2 + query % 2);
      });
      return part;
    } else {
      Part part;
      for_each_quad(part, [&](int offset, float (&quad)[4]) {
        const float4 x = __ldg(reinterpret_cast<const float4*>(from + offset));
        quad[0] = x.x, quad[1] = x.y, quad[2] = x.z, quad[3] = x.w;
      });
      return part;
    }
  }

  // Scales the sums, and stores them as dQ or adds them to it. A block takes one tile.
  template <typename T>
  __device__ __forceinline__ static void write(const Params& p, const LaunchParams& launch) {
    const int tile = blockIdx.x % tiles(p);
    const int head = blockIdx.x / tiles(p) % p.heads, batch = blockIdx.x / tiles(p) / p.heads;
    if (!has_part(p, tile, warp())) return;
    auto part = read(part_of(p, launch, batch, head, tile, warp()));
    write_gradient<T, true>({p.dq, batch, head, tile * kTile + first_query(warp()), p.queries,
                             first_column(warp()), p.dim, (p.f32_results & kF32Dq) != 0},
                            part, p.scale, p.accumulate);
  }
};

}  // namespace ulysses4j::hopper
