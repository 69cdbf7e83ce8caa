// The backward pass of FlashAttention-3. A work item is a strip of keys, one query head and one run
// of queries. The two consumer warpgroups keep the strip's dK and dV in registers. The scores are
// computed transposed, with keys as rows, so that Pᵀ and dSᵀ can feed the products for dV and dK
// straight from registers. dS goes through shared memory for dQ.
#pragma once

#include "../mask.cuh"
#include "../scores.cuh"
#include "backward_producer.cuh"

namespace ulysses4j::hopper {

template <typename T, Kind kKind, typename Buffers>
class Backward {
 public:
  using Warps = typename Buffers::Warps;

  __device__ __forceinline__ static void run(const Params& p, const LaunchParams& launch) {
    Buffers buffers(launch);
    Warps::run([&] { buffers.initialize(); },
               [&](int warp) { BackwardProducer<kKind, Buffers>(p, launch, buffers).run(warp); },
               [&](int warp) { Backward(p, launch, buffers, warp).consume(); });
  }

 private:
  static constexpr int kTile = Buffers::kTile, kStep = Buffers::kStep, kStrip = Buffers::kStrip;
  static constexpr bool kSplitsColumns = Buffers::kSplitsColumns;
  using Sums = typename Buffers::Sums;
  using Scores = Fragment<16, kStep>;
  using Rounded = RegisterTile<T, kStep>;
  using Dk = Fragment<16, Buffers::kDkColumns>;
  using Dv = Fragment<16, Buffers::kDvColumns>;

  __device__ Backward(const Params& p, const LaunchParams& launch, Buffers& buffers, int warp)
      : p_(p),
        launch_(launch),
        buffers_(buffers),
        warp_(warp),
        sum_ring_(buffers.sum_ring(group())) {}

  __device__ int group() const { return warp_ / kGroupWarps; }
  __device__ int first_row() const { return 16 * warp_ % kStrip; }
  __device__ Strip<kKeys> current_strip() const { return buffers_.slot().read(p_); }
  __device__ bool adds_in_order() const { return launch_.progress != nullptr; }

  __device__ __forceinline__ void consume() {
    while (true) {
      buffers_.key_ring.await_full();
      if (current_strip().is_empty()) break;
      Dk dk;
      Dv dv;
      const auto k = left_operand(buffers_.k());
      const auto v = left_operand(buffers_.v());
#pragma unroll 1
      for (bool has_ended = current_strip().sees_nothing(); !has_ended;) {
        buffers_.query_ring.await_full();
        const TileNote note = buffers_.statistics().note();
        if constexpr (kSplitsColumns) {
          add_tile_by_columns(note, k, v, dk, dv);
        } else {
          add_tile_by_keys(note, k, v, dk, dv);
        }
        // A warp that has passed this tile's barrier knows that no warp still reads the other
        // buffer.
        score_buffer_ ^= 1;
        buffers_.query_ring.release();  // every lane has read lse and delta before that barrier
        has_ended = note.has(TileNote::kLast);
      }
      const auto strip = current_strip();
      __syncwarp();  // one lane releases the slot, K and V for the whole warp
      buffers_.key_ring.release();
      write_key_gradients(strip, dk, dv);
      converge();
    }
  }

  // Returns K or V as the left operand of a product. At dim 64 there are enough registers to hold
  // it. That is better, because a product that reads both operands from shared memory uses all of
  // that memory's bandwidth.
  template <typename Shape>
  __device__ __forceinline__ auto left_operand(Shape tile) const {
    if constexpr (Buffers::kDim == 64) {
      return RegisterTile<T, 64>(tile.from(first_row()));
    } else {
      return tile.from(kSplitsColumns ? 0 : 64 * group());
    }
  }

  // Each warpgroup has 64 keys, and all of the tile's queries in one or two steps.
  template <typename K, typename V>
  __device__ __forceinline__ void add_tile_by_keys(TileNote note, const K& k, const V& v, Dk& dk,
                                                   Dv& dv) {
    const auto step = [&](int first) {
      Scores s, ds;
      differentiate(note, first, k, v, s, ds);
      const Rounded weights(s), gradients(ds);
      gradients.store_in(buffers_.ds(score_buffer_).from(first_row(), first));
      start_adding_product<T, kStep>(dv, weights, buffers_.dout().from(first));  // dV += Pᵀ dO
      return gradients;
    };
    constexpr int kLast = kTile - kStep;
    if constexpr (kLast > 0) start_adding_product<T, kStep>(dk, step(0), buffers_.q());
    const Rounded gradients = step(kLast);
    typename Sums::Part dq;
    start_query_gradient(dq);
    start_adding_product<T, kStep>(dk, gradients, buffers_.q().from(kLast));  // dK += dSᵀ Q
    await_products<1>(dv, dq);
    add_to_sums(note, dq);
    await_products<0>(dk);
  }

  // Each warpgroup computes the scores of half of the tile's queries, and then half of the columns
  // of all three gradients.
  template <typename K, typename V>
  __device__ __forceinline__ void add_tile_by_columns(TileNote note, const K& k, const V& v, Dk& dk,
                                                      Dv& dv) {
    const auto weights = buffers_.weights(score_buffer_), gradients = buffers_.ds(score_buffer_);
    Scores s, ds;
    differentiate(note, group() * kStep, k, v, s, ds);
    Rounded(s).store_in(weights.from(first_row(), group() * kStep));
    Rounded(ds).store_in(gradients.from(first_row(), group() * kStep));
    typename Sums::Part dq;
    start_query_gradient(dq);
    start_adding_product<T, kTile>(dv, weights,  // dV += Pᵀ dO
                                   buffers_.dout().from(0, group() * Buffers::kDvColumns));
    start_adding_product<T, kTile>(dk, gradients,  // dK += dSᵀ Q
                                   buffers_.q().from(0, group() * Buffers::kDkColumns));
    await_products<2>(dq);
    add_to_sums(note, dq);
    await_products<0>(dv, dk);
  }

  // Computes Pᵀ and dSᵀ of kStep queries of the tile, from `first` on.
  template <typename K, typename V>
  __device__ __forceinline__ void differentiate(TileNote note, int first, const K& k, const V& v,
                                                Scores& s, Scores& ds) const {
    start_product<T, Buffers::kDim>(s, k, buffers_.q().from(first).transposed());  // Sᵀ = K Qᵀ
    start_product<T, Buffers::kOutDim>(ds, v,                                      // dPᵀ = V dOᵀ
                                       buffers_.dout().from(first).transposed());
    const auto statistics = buffers_.statistics().template from<kStep>(first);
    const int query = note.index() * kTile + first;
    const auto mask_scores = [&] {
      if (!note.has(TileNote::kMasked)) return;
      const auto strip = current_strip();
      mask_if_needed(s, strip, strip.head, strip.start + first_row(), query,
                     kKind != kUnmasked && note.has(TileNote::kPartial));
    };
    if constexpr (kKind == kGeneral) {
      const auto strip = current_strip();
      const ScoreTile<kKeys, true, 16, kStep> tile(strip, strip.head, strip.start + first_row(),
                                                   query);
      const uint32_t kept = tile.kept_bits();
      await_products<0>(s, ds);
      tile.differentiate(s, ds, kept, statistics, mask_scores);
    } else {
      const auto await_scores = [&] {
        await_products<1>(s);
        if (!note.has(TileNote::kMasked | TileNote::kHuge)) return;
        mask_scores();
        if (!note.has(TileNote::kHuge)) return;
        const auto lses = statistics.lses();
        s.for_each([&](int i, int j, float& x) { x = minus_lse(x, p_.scale, lses(i, j)); });
      };
      // The offsets are read while Sᵀ is computed, if there are registers for them.
      if (kStep > 64) await_scores();
      const auto offsets = buffers_.statistics().template offsets<kStep>(first);
      if (kStep <= 64) await_scores();
      const float factor = note.has(TileNote::kHuge) ? kLog2E : p_.scale * kLog2E;
      s.for_each([&](int i, int j, float& x) { x = exp2_approx(fmaf(x, factor, -offsets(i, j))); });
      const auto deltas = statistics.deltas();
      await_products<0>(ds);
      ds.for_each([&](int i, int j, float& x) { x = (x - deltas(i, j)) * s(i, j); });
    }
  }

  // Starts this warpgroup's part of dQ = dS K, once both warpgroups have stored their part of dSᵀ.
  __device__ __forceinline__ void start_query_gradient(typename Sums::Part& dq) const {
    fence_async_proxy();
    sync_named_barrier<Warps::kGroups * kGroupThreads>(1);
    const int warp = group() * kGroupWarps;
    const auto ds = buffers_.ds(score_buffer_).from(0, Sums::first_query(warp));
    const auto k = buffers_.k().from(0, Sums::first_column(warp));
    if constexpr (Sums::kTransposed) {
      start_product<T, kStrip>(dq, k.transposed(), ds);
    } else {
      start_product<T, kStrip>(dq, ds.transposed(), k);
    }
  }

  __device__ __forceinline__ void add_to_sums(TileNote note, typename Sums::Part& dq) {
    const int query = note.index() * kTile;
    if (note.has(TileNote::kMasked)) {
      // A NaN in K must not reach the queries of another document.
      const auto strip = current_strip();
      Sums::keep_only(dq, warp_, strip.other_start - query, strip.other_end - query);
    }
    if constexpr (Buffers::kStagesSums) {
      sum_ring_.await_empty();
      Sums::for_each_quad(dq, [&](int offset, const float (&quad)[4]) {
        store_shared_floats(buffers_.staged_sums(warp_) + offset * sizeof(float), quad);
      });
      fence_async_proxy();
      __syncwarp();  // one lane signals the barrier for the whole warp
      sum_ring_.fill().arrive();
    } else {
      const auto strip = current_strip();
      const AddOrder order(launch_, strip, warp_);
      float* sums = Sums::part_of(p_, launch_, strip.batch, strip.head, note.index(), warp_);
      if (adds_in_order()) order.await_queries(query);
      if (Sums::has_part(p_, note.index(), warp_)) {
        Sums::for_each_quad(dq, [&](int offset, const float (&quad)[4]) {
          add_quad_atomically(sums + offset, quad);
        });
      }
      if (adds_in_order()) order.release_queries(query);
      converge();
    }
  }

  __device__ __forceinline__ void write_key_gradients(const Strip<kKeys>& strip, Dk& dk,
                                                      Dv& dv) const {
    const AddOrder order(launch_, strip, warp_);
    if (!Buffers::kStagesSums && adds_in_order()) order.release_all_queries();
    const bool in_order = adds_in_order() && p_.accumulate;
    if (in_order) order.await_keys();
    write(strip, p_.dk, p_.dim, kF32Dk, dk, p_.scale);
    write(strip, p_.dv, p_.value_dim, kF32Dv, dv, 1);
    if (in_order) order.release_keys();
  }

  // Writes dK or dV. If several work items share the keys, each adds its part to f32 sums.
  template <int kColumns>
  __device__ __forceinline__ void write(const Strip<kKeys>& strip, const Rows& rows, int dim,
                                        F32Result bit, Fragment<16, kColumns>& x,
                                        float factor) const {
    const Destination to{rows,
                         strip.batch,
                         p_.kv_head_of(strip.head),
                         strip.start + first_row(),
                         strip.end,
                         kSplitsColumns ? group() * kColumns : 0,
                         dim,
                         (p_.f32_results & bit) != 0};
    x.for_each([&](int, int, float& value) { value *= factor; });
    if (!p_.accumulate) return store<T, true>(to, x);
    for_each_row<2>([&](int i) {
      const int room = to.room(x.row(i), x.column(0));
      float* row = to.at<float>(x.row(i), x.column(0));
#pragma unroll
      for (int j = 0; j < x.kLaneColumns; j += 2) {
        if (4 * j < room) add_pair_atomically(row + 4 * j, x(i, j), x(i, j + 1));
      }
    });
  }

  const Params& p_;
  const LaunchParams& launch_;
  Buffers& buffers_;
  const int warp_;
  BufferRing<1> sum_ring_;
  int score_buffer_ = 0;
};

}  // namespace ulysses4j::hopper
