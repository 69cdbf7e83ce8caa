// The backward pass of FlashAttention-3. A work item is a strip of 128 keys, one query head and one
// run of queries. Each of the two consumer warpgroups keeps dK and dV of 64 keys in registers. The
// scores are computed transposed, with keys as rows, so Pᵀ and dSᵀ feed the products for dV and dK
// straight from registers. dS goes through shared memory for dQ, of which each warpgroup computes a
// 64 x 64 part.
#pragma once

#include "../store.cuh"
#include "pipeline.cuh"
#include "query_gradient.cuh"
#include "schedule.cuh"
#include "softmax_stats.cuh"

namespace ulysses4j::hopper {

// A block keeps kStrip keys, and loops over the queries in tiles of kTile.
template <typename T, int kDim, int kTile, int kStrip, int kStages>
class Backward {
 public:
  using Warps = WarpRoles<2, kDim == 128 ? 24 : 40>;

  __device__ __forceinline__ static void run(const Params& p, const LaunchParams& launch) {
    Backward pass(p, launch);
    Warps::run([&] { pass.initialize(); }, [&] { pass.produce(); },
               [&](int warp) { pass.consume(warp); });
  }

 private:
  static_assert(kStrip == 64 * Warps::kGroups, "each consumer warpgroup has 64 keys");
  using KeyTile = Tile<kStrip, kDim>;
  using QueryTile = Tile<kTile, kDim>;
  using ScoreGradients = Tile<kStrip, kTile>;
  // Scores are computed for 64 queries at a time. More would leave no registers to spare.
  static constexpr int kStep = 64;
  using Scores = Fragment<16, kStep>;
  using KeyGradient = Fragment<16, kDim>;

  // The two warpgroups split a tile's dQ by queries or by columns. If dQ is only 64 x 64, each sums
  // over half of the keys instead.
  static constexpr bool kSplitsQueries = kTile == 128, kSplitsColumns = kDim == 128;
  static constexpr bool kSplitsKeys = !kSplitsQueries && !kSplitsColumns;
  static_assert(kTile * kDim == 64 * 64 * (kSplitsKeys ? 1 : 2));

  // The layout of shared memory, as offsets in bytes. K and V come first.
  static constexpr int kStagesAt = 2 * KeyTile::kBytes;
  static constexpr int kDsAt = kStagesAt + kStages * 2 * QueryTile::kBytes;
  static constexpr int kDqAt = kDsAt + 2 * ScoreGradients::kBytes;
  static constexpr int kStatisticsAt = kDqAt + Warps::kConsumerWarps * QueryGradient::kBytes;
  static constexpr int kSlotAt = kStatisticsAt + kStages * SoftmaxStats<kTile>::kBytes;
  static constexpr int kKeyRingAt = kSlotAt + StripSlot::kBytes;
  static constexpr int kQueryRingAt = kKeyRingAt + BufferRing<1>::kBytes;
  static constexpr int kLoaderAt = kQueryRingAt + BufferRing<kStages>::kBytes;
  static_assert(kLoaderAt + TmaLoader::kBytes <= kMostSharedBytes);

  struct Stage {
    QueryTile q, dout;
    SoftmaxStats<kTile> statistics;
  };

  __device__ Backward(const Params& p, const LaunchParams& launch) : p_(p), launch_(launch) {}

  __device__ Stage stage() const {
    const uint32_t tiles = base_ + kStagesAt + query_ring_.stage() * 2 * QueryTile::kBytes;
    return {{tiles},
            {tiles + QueryTile::kBytes},
            {base_ + kStatisticsAt + query_ring_.stage() * SoftmaxStats<kTile>::kBytes}};
  }

  // Calls visit with the coordinates of each query tile's first token.
  template <typename Visit>
  __device__ __forceinline__ void for_each_query_tile(const Strip<kKeys>& strip,
                                                      Visit visit) const {
#pragma unroll 1
    for (int query = strip.other_start; query < strip.other_end; query += kTile) {
      visit(RowCoords{strip.batch, query, strip.head});
    }
  }

  __device__ void initialize() const {
    key_ring_.initialize(Warps::kConsumerWarps);
    query_ring_.initialize(Warps::kConsumerWarps);
    loader_.initialize();
  }

  __device__ __forceinline__ void produce() {
    TileScheduler<kKeys, kStrip> scheduler;
    while (true) {
      const auto strip = scheduler.take(p_, launch_);
      key_ring_.await_empty();
      slot_.write(strip);
      if (strip.is_empty()) break;
      const RowCoords keys{strip.batch, strip.start, p_.kv_head_of(strip.head)};
      loader_.load_document(key_ring_.fill(), keys, strip.end, p_.keys,
                            TmaSource<KeyTile>{k_, launch_.k}, TmaSource<KeyTile>{v_, launch_.v});
      for_each_query_tile(strip, [&](RowCoords coords) {
        const typename SoftmaxStats<kTile>::Values values(
            strip, coords, strip.covers(strip.start, kStrip, coords.token, kTile));
        const Stage current = stage();
        query_ring_.await_empty();
        current.statistics.write(values);
        __syncwarp();  // one lane signals the barrier for the whole warp
        loader_.load_document(query_ring_.fill(), coords, strip.other_limit, p_.queries,
                              TmaSource<QueryTile>{current.q, launch_.q},
                              TmaSource<QueryTile>{current.dout, launch_.out});
      });
    }
    key_ring_.fill().arrive();
    scheduler.retire();
  }

  __device__ __forceinline__ void consume(int warp) {
    while (true) {
      key_ring_.await_full();
      const auto strip = slot_.read<kKeys>(p_);
      if (strip.is_empty()) break;
      KeyGradient dk, dv;
      const auto k = left_operand(k_, warp), v = left_operand(v_, warp);
      if (kDim == 64) __syncwarp();  // one lane releases K and V for the whole warp
      for_each_query_tile(strip,
                          [&](RowCoords coords) { add_tile(strip, coords, warp, k, v, dk, dv); });
      key_ring_.release();

      const RowCoords coords{strip.batch, strip.start + 16 * warp, p_.kv_head_of(strip.head)};
      write(p_.dk, coords, strip.end, p_.dim, kF32Dk, dk, p_.scale);
      write(p_.dv, coords, strip.end, p_.value_dim, kF32Dv, dv, 1);
      __syncwarp();  // lets ptxas keep the rings and descriptors in uniform registers
    }
    await_store_sources();
  }

  // Writes dK or dV. If several work items share the keys, each adds its part to f32 sums.
  __device__ __forceinline__ void write(const Rows& rows, RowCoords coords, int end, int dim,
                                        F32Result bit, KeyGradient& x, float factor) const {
    const Destination to{
        rows, coords.batch, coords.head, coords.token, end, 0, dim, (p_.f32_results & bit) != 0};
    x.for_each([&](int, int, float& value) { value *= factor; });
    if (!p_.accumulate) return store<T, false>(to, x);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (to.start + x.row(i) >= to.end) continue;
      float* row = to.rows.at<float>(to.batch, to.start + x.row(i), to.head) + x.column(0);
#pragma unroll
      for (int j = 0; j < x.kLaneColumns; j += 2) {
        if (4 * j < to.dim) add_pair_atomically(row + 4 * j, x(i, j), x(i, j + 1));
      }
    }
  }

  // Returns K or V as the left operand of a product. At dim 64 there are enough registers to hold
  // it. That is better, because a product that reads both operands from shared memory uses all of
  // that memory's bandwidth.
  __device__ __forceinline__ static auto left_operand(KeyTile tile, int warp) {
    if constexpr (kDim == 64) {
      return RegisterTile<T, kDim>(tile.from(16 * warp));
    } else {
      return tile.from(warp / kGroupWarps * 64);
    }
  }

  // Computes Pᵀ and dSᵀ of 64 queries of the stage, from `first` on.
  template <typename Left>
  __device__ __forceinline__ void differentiate(const Strip<kKeys>& strip, RowCoords coords,
                                                int warp, int first, const Left& k, const Left& v,
                                                Scores& s, Scores& ds) const {
    const Stage current = stage();
    start_row_products<T>(s, k, current.q.from(first));      // Sᵀ = K Qᵀ
    start_row_products<T>(ds, v, current.dout.from(first));  // dPᵀ = V dOᵀ
    const bool fast_path = current.statistics.is_fast_path();
    await_products<1>(s);
    if (fast_path) {
      current.statistics.with_lses(first, s, [&](int, int, float& x, float lse) {
        x = exp2_approx(fmaf(x, p_.scale * kLog2E, -lse));
      });
    } else {
      const int key = strip.start + 16 * warp;
      mask_if_needed(s, strip, coords.head, key, coords.token + first, false);
      current.statistics.with_lses(
          first, s, [&](int, int, float& x, float lse) { x = weight_from_lse(x, p_.scale, lse); });
    }
    await_products<0>(ds);
    current.statistics.with_deltas(
        first, ds, [&](int i, int j, float& x, float delta) { x = (x - delta) * s(i, j); });
  }

  template <typename Left>
  __device__ __forceinline__ void add_tile(const Strip<kKeys>& strip, RowCoords coords, int warp,
                                           const Left& k, const Left& v, KeyGradient& dk,
                                           KeyGradient& dv) {
    const int group = warp / kGroupWarps;
    const Stage current = stage();
    // dS has two buffers. A warp that has passed the previous tile's barrier knows that no warp
    // still reads this one.
    const ScoreGradients ds_shared{base_ + kDsAt + ds_buffer_ * ScoreGradients::kBytes};
    ds_buffer_ ^= 1;
    Scores s, ds;
    const auto step = [&](int first) {
      differentiate(strip, coords, warp, first, k, v, s, ds);
      const RegisterTile<T, kStep> weights(s), gradients(ds);
      gradients.store_in(ds_shared.from(16 * warp, first / kStep));
      start_weighted_rows(dv, weights, current.dout.from(first));  // dV += Pᵀ dO
      return gradients;
    };
    constexpr int kLast = kTile - kStep;
    query_ring_.await_full();
    if constexpr (kLast > 0) start_weighted_rows(dk, step(0), current.q);
    const auto gradients = step(kLast);
    fence_async_proxy();
    sync_named_barrier<Warps::kGroups * kGroupThreads>(
        1);  // both warpgroups have stored their part of dS

    const int first_key = kSplitsKeys ? 64 * group : 0;
    const int query_panel = kSplitsQueries ? group : 0, column_panel = kSplitsColumns ? group : 0;
    Fragment<16, kPanelColumns> dq;
    start_column_products<T, kSplitsKeys ? 64 : kStrip>(  // dQ = dS K
        dq, ds_shared.from(first_key, query_panel), k_.from(first_key, column_panel));
    start_weighted_rows(dk, gradients, current.q.from(kLast));  // dK += dSᵀ Q
    await_products<1>(dv, dq);
    coords.token += 64 * query_panel + warp % kGroupWarps * 16;
    QueryGradient{p_, launch_, base_ + kDqAt + warp * QueryGradient::kBytes}.add(
        coords, strip.other_end, column_panel * kPanelColumns, dq);
    await_products<0>(dk);
    query_ring_.release();  // safe, since every lane read lse and delta before the barrier above
  }

  const Params& p_;
  const LaunchParams& launch_;
  const uint32_t base_ = shared_memory();
  const KeyTile k_{base_}, v_{base_ + KeyTile::kBytes};
  const StripSlot slot_{base_ + kSlotAt};
  BufferRing<1> key_ring_{base_ + kKeyRingAt, launch_};
  BufferRing<kStages> query_ring_{base_ + kQueryRingAt, launch_};
  TmaLoader loader_{base_ + kLoaderAt, launch_};
  uint32_t ds_buffer_ = 0;
};

}  // namespace ulysses4j::hopper
