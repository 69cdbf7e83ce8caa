// The backward pass of FlashAttention-3. A work item has 128 keys, one query head and one run of
// queries. Each of two consumer warpgroups keeps dK and dV of 64 keys in registers. With keys as
// the rows, Pᵀ and dSᵀ feed the next products from registers; dS passes through shared memory for
// dQ, of which each warpgroup computes 64 x 64.
#pragma once

#include "../scores.cuh"
#include "pipeline.cuh"
#include "query_gradient.cuh"
#include "schedule.cuh"
#include "statistics.cuh"

namespace ulysses4j::hopper {

template <typename T, int kDim, int kTile, int kStages>
class Backward {
 public:
  using Cast = Roles<2, kDim == 128 ? 24 : 40>;

  __device__ __forceinline__ static void run(const Params& p, const Launch& launch) {
    Backward pass(p, launch);
    Cast::play([&] { pass.initialize(); }, [&] { pass.produce(); },
               [&](int warp) { pass.consume(warp); });
  }

 private:
  static constexpr int kStrip = 64 * Cast::kGroups;
  using KeyTile = Tile<kStrip, kDim>;
  using QueryTile = Tile<kTile, kDim>;
  using ScoreGradients = Tile<kStrip, kTile>;
  // The scores of more queries at once would leave no registers to spare.
  static constexpr int kStep = 64;
  using Scores = Fragment<16, kStep>;
  using KeyGradient = Fragment<16, kDim>;

  // The warpgroups share a tile's dQ by its queries, by its columns, or else by the keys summed.
  static constexpr bool kSplitsQueries = kTile == 128, kSplitsColumns = kDim == 128;
  static constexpr bool kSplitsKeys = !kSplitsQueries && !kSplitsColumns;
  static_assert(kTile * kDim == 64 * 64 * (kSplitsKeys ? 1 : 2));

  static constexpr int kStagesAt = 2 * KeyTile::kBytes;
  static constexpr int kDsAt = kStagesAt + kStages * 2 * QueryTile::kBytes;
  static constexpr int kDqAt = kDsAt + 2 * ScoreGradients::kBytes;
  static constexpr int kStatisticsAt = kDqAt + Cast::kConsumerWarps * QueryGradient::kBytes;
  static constexpr int kSlotAt = kStatisticsAt + kStages * Statistics<kTile>::kBytes;
  static constexpr int kKeyRingAt = kSlotAt + StripSlot::kBytes;
  static constexpr int kQueryRingAt = kKeyRingAt + Ring<1>::kBytes;
  static constexpr int kLoaderAt = kQueryRingAt + Ring<kStages>::kBytes;
  static_assert(kLoaderAt + Loader::kBytes <= kMostSharedBytes);

  struct Stage {
    QueryTile q, dout;
    Statistics<kTile> statistics;
  };

  __device__ Backward(const Params& p, const Launch& launch) : p_(p), launch_(launch) {}

  __device__ Stage stage() const {
    const uint32_t tiles = base_ + kStagesAt + query_ring_.stage() * 2 * QueryTile::kBytes;
    return {{tiles},
            {tiles + QueryTile::kBytes},
            {base_ + kStatisticsAt + query_ring_.stage() * Statistics<kTile>::kBytes}};
  }

  // Visits the first query of each tile.
  template <typename Visit>
  __device__ __forceinline__ void walk(const Strip<kKeys>& strip, Visit visit) const {
#pragma unroll 1
    for (int query = strip.other_start; query < strip.other_end; query += kTile) {
      visit(Place{strip.batch, query, strip.head});
    }
  }

  __device__ void initialize() const {
    key_ring_.initialize(Cast::kConsumerWarps);
    query_ring_.initialize(Cast::kConsumerWarps);
    loader_.initialize();
  }

  __device__ __forceinline__ void produce() {
    Schedule<kKeys, kStrip> schedule;
    while (true) {
      const auto strip = schedule.take(p_, launch_);
      key_ring_.await_empty();
      slot_.write(strip);
      if (strip.is_empty()) break;
      const Place keys{strip.batch, strip.start, p_.kv_head_of(strip.head)};
      loader_.load_document(key_ring_.fill(), keys, strip.end, p_.keys,
                            Source<KeyTile>{k_, launch_.k}, Source<KeyTile>{v_, launch_.v});
      walk(strip, [&](Place place) {
        const typename Statistics<kTile>::Values values(
            strip, place, strip.covers(strip.start, kStrip, place.token, kTile));
        const Stage now = stage();
        query_ring_.await_empty();
        now.statistics.write(values);
        __syncwarp();  // one lane arrives for all
        loader_.load_document(query_ring_.fill(), place, strip.other_limit, p_.queries,
                              Source<QueryTile>{now.q, launch_.q},
                              Source<QueryTile>{now.dout, launch_.out});
      });
    }
    key_ring_.fill().arrive();
    schedule.retire();
  }

  __device__ __forceinline__ void consume(int warp) {
    while (true) {
      key_ring_.await_full();
      const auto strip = slot_.read<kKeys>(p_);
      if (strip.is_empty()) break;
      KeyGradient dk, dv;
      const auto k = left_side(k_, warp), v = left_side(v_, warp);
      if (kDim == 64) __syncwarp();  // one lane releases them for all
      walk(strip, [&](Place place) { add_tile(strip, place, warp, k, v, dk, dv); });
      key_ring_.release();

      const Place place{strip.batch, strip.start + 16 * warp, p_.kv_head_of(strip.head)};
      write(p_.dk, place, strip.end, p_.dim, kWideDk, dk, p_.scale);
      write(p_.dv, place, strip.end, p_.value_dim, kWideDv, dv, 1);
      __syncwarp();  // lets ptxas keep the rings and descriptors in uniform registers
    }
    await_store_sources();
  }

  // Where several items share the keys, each adds its part to f32 sums.
  __device__ __forceinline__ void write(const Rows& rows, Place place, int end, int dim, Wide bit,
                                        KeyGradient& x, float factor) const {
    const Destination to{rows, place.batch, place.head,           place.token, end,
                         0,    dim,         (p_.wide & bit) != 0, false};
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

  // K or V as the left side of a product. Where there are registers for it, it stays in them, since
  // products that read both sides from shared memory use all of its bandwidth.
  __device__ __forceinline__ static auto left_side(KeyTile tile, int warp) {
    if constexpr (kDim == 64) {
      return Weights<T, kDim>(tile.from(16 * warp));
    } else {
      return tile.from(warp / kGroupWarps * 64);
    }
  }

  // Computes Pᵀ and dSᵀ of 64 queries of the stage, from `first` on.
  template <typename Left>
  __device__ __forceinline__ void differentiate(const Strip<kKeys>& strip, Place place, int warp,
                                                int first, const Left& k, const Left& v, Scores& s,
                                                Scores& ds) const {
    const Stage now = stage();
    start_row_products<T>(s, k, now.q.from(first));      // Sᵀ = K Qᵀ
    start_row_products<T>(ds, v, now.dout.from(first));  // dPᵀ = V dOᵀ
    const bool simple = now.statistics.is_simple();
    await_products<1>(s);
    if (simple) {
      now.statistics.with_lses(first, s, [&](int, int, float& x, float lse) {
        x = exp2_approx(fmaf(x, p_.scale * kLog2E, -lse));
      });
    } else {
      const int key = strip.start + 16 * warp;
      ScoreTile<kKeys, false, 16, kStep>(strip, place.head, key, place.token + first).score(s);
      now.statistics.with_lses(
          first, s, [&](int, int, float& x, float lse) { x = final_weight(x, p_.scale, lse); });
    }
    await_products<0>(ds);
    now.statistics.with_deltas(
        first, ds, [&](int i, int j, float& x, float delta) { x = (x - delta) * s(i, j); });
  }

  template <typename Left>
  __device__ __forceinline__ void add_tile(const Strip<kKeys>& strip, Place place, int warp,
                                           const Left& k, const Left& v, KeyGradient& dk,
                                           KeyGradient& dv) {
    const int group = warp / kGroupWarps;
    const Stage now = stage();
    // With two buffers, whoever has passed the last tile's barrier knows that this one is free.
    const ScoreGradients shared{base_ + kDsAt + ds_buffer_ * ScoreGradients::kBytes};
    ds_buffer_ ^= 1;
    Scores s, ds;
    const auto step = [&](int first) {
      differentiate(strip, place, warp, first, k, v, s, ds);
      const Weights<T, kStep> weights(s), gradients(ds);
      gradients.store_in(shared.from(16 * warp, first / kStep));
      start_weighted_rows(dv, weights, now.dout.from(first));  // dV += Pᵀ dO
      return gradients;
    };
    constexpr int kLast = kTile - kStep;
    query_ring_.await_full();
    if constexpr (kLast > 0) start_weighted_rows(dk, step(0), now.q);
    const auto gradients = step(kLast);
    fence_async_proxy();
    sync_at<Cast::kGroups * kGroupThreads>(1);  // dS is whole

    const int first_key = kSplitsKeys ? 64 * group : 0;
    const int query_panel = kSplitsQueries ? group : 0, column_panel = kSplitsColumns ? group : 0;
    Fragment<16, kPanelColumns> dq;
    start_column_products<T, kSplitsKeys ? 64 : kStrip>(  // dQ = dS K
        dq, shared.from(first_key, query_panel), k_.from(first_key, column_panel));
    start_weighted_rows(dk, gradients, now.q.from(kLast));  // dK += dSᵀ Q
    await_products<1>(dv, dq);
    place.token += 64 * query_panel + warp % kGroupWarps * 16;
    QueryGradient{p_, launch_, base_ + kDqAt + warp * QueryGradient::kBytes}.add(
        place, strip.other_end, column_panel * kPanelColumns, dq);
    await_products<0>(dk);
    query_ring_.release();  // the barrier above follows every lane's reads of the statistics
  }

  const Params& p_;
  const Launch& launch_;
  const uint32_t base_ = shared_memory();
  const KeyTile k_{base_}, v_{base_ + KeyTile::kBytes};
  const StripSlot slot_{base_ + kSlotAt};
  Ring<1> key_ring_{base_ + kKeyRingAt, launch_};
  Ring<kStages> query_ring_{base_ + kQueryRingAt, launch_};
  Loader loader_{base_ + kLoaderAt, launch_};
  uint32_t ds_buffer_ = 0;
};

}  // namespace ulysses4j::hopper
