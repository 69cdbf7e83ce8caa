// The backward pass of FlashAttention-3. A strip has 128 keys of one KV head. Each of two consumer
// warpgroups keeps dK and dV of 64 in registers, and walks the queries that see them. With keys as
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
  using Cast = Roles<2, 24>;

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
  using Scores = Fragment<16, kTile>;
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

  // Visits the first query of each tile, in each query head that shares the strip's KV head.
  template <typename Visit>
  __device__ __forceinline__ void walk(const Strip<kKeys>& strip, Visit visit) const {
    if (strip.other_start >= strip.other_end) return;
    const int end_head = p_.first_head_of(strip.head + 1);
    Place place{strip.batch, strip.other_start, p_.first_head_of(strip.head)};
#pragma unroll 1
    while (place.head < end_head) {
      visit(place);
      place.token += kTile;
      if (place.token >= strip.other_end) place = {strip.batch, strip.other_start, place.head + 1};
    }
  }

  __device__ void initialize() const {
    key_ring_.initialize(Cast::kConsumerWarps);
    query_ring_.initialize(Cast::kConsumerWarps);
    loader_.initialize();
  }

  __device__ __forceinline__ void produce() {
    while (true) {
      const auto strip = take_strip<kKeys>(p_, launch_, kStrip);
      key_ring_.await_empty();
      slot_.write(strip);
      if (strip.is_empty()) break;
      loader_.load_document(key_ring_.fill(), {strip.batch, strip.start, strip.head}, strip.end,
                            p_.keys, Source<KeyTile>{k_, launch_.k},
                            Source<KeyTile>{v_, launch_.v});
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
  }

  __device__ __forceinline__ void consume(int warp) {
    while (true) {
      key_ring_.await_full();
      const auto strip = slot_.read<kKeys>(p_);
      if (strip.is_empty()) break;
      KeyGradient dk, dv;
      walk(strip, [&](Place place) { differentiate(strip, place, warp, dk, dv); });
      key_ring_.release();

      dk.for_each([&](int, int, float& x) { x *= p_.scale; });
      const int key = strip.start + 16 * warp;
      store<T, false>({p_.dk, strip.batch, strip.head, key, strip.end, 0, p_.dim,
                       (p_.wide & kWideDk) != 0, p_.accumulate != 0},
                      dk);
      store<T, false>({p_.dv, strip.batch, strip.head, key, strip.end, 0, p_.value_dim,
                       (p_.wide & kWideDv) != 0, p_.accumulate != 0},
                      dv);
    }
    await_store_sources();
  }

  __device__ __forceinline__ void differentiate(const Strip<kKeys>& strip, Place place, int warp,
                                                KeyGradient& dk, KeyGradient& dv) {
    const int group = warp / kGroupWarps;
    const Stage now = stage();
    Scores s, ds;
    query_ring_.await_full();
    start_row_products<T>(s, k_.from(64 * group), now.q);      // Sᵀ = K Qᵀ
    start_row_products<T>(ds, v_.from(64 * group), now.dout);  // dPᵀ = V dOᵀ
    const bool simple = now.statistics.is_simple();
    await_products<1>(s);
    if (simple) {
      now.statistics.with_lses(s, [&](int, int, float& x, float lse) {
        x = exp2_approx(fmaf(x, p_.scale * kLog2E, -lse));
      });
    } else {
      ScoreTile<kKeys, false, 16, kTile>(strip, place.head, strip.start + 16 * warp, place.token)
          .score(s);
      now.statistics.with_lses(
          s, [&](int, int, float& x, float lse) { x = final_weight(x, p_.scale, lse); });
    }
    await_products<0>(ds);
    now.statistics.with_deltas(
        ds, [&](int i, int j, float& x, float delta) { x = (x - delta) * s(i, j); });
    const Weights<T, kTile> weights(s), gradients(ds);

    // With two buffers, whoever has passed the last tile's barrier knows that this one is free.
    const ScoreGradients shared{base_ + kDsAt + ds_buffer_ * ScoreGradients::kBytes};
    ds_buffer_ ^= 1;
    gradients.store_in(shared.from(16 * warp));
    start_weighted_rows(dv, weights, now.dout);  // dV += Pᵀ dO
    fence_async_proxy();
    sync_at<Cast::kGroups * kGroupThreads>(1);  // dS is whole

    const int first_key = kSplitsKeys ? 64 * group : 0;
    const int query_panel = kSplitsQueries ? group : 0, column_panel = kSplitsColumns ? group : 0;
    Fragment<16, kPanelColumns> dq;
    start_column_products<T, kSplitsKeys ? 64 : kStrip>(  // dQ = dS K
        dq, shared.from(first_key, query_panel), k_.from(first_key, column_panel));
    start_weighted_rows(dk, gradients, now.q);  // dK += dSᵀ Q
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
