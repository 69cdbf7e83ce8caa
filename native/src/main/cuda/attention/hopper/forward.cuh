// The forward pass of FlashAttention-3 (Shah et al., 2024). A consumer warpgroup owns 64 queries of
// the strip. It computes the softmax of one tile while the tensor cores multiply the weights of the
// tile before by V, and then while they serve the other warpgroups.
#pragma once

#include "../scores.cuh"
#include "pipeline.cuh"
#include "schedule.cuh"

namespace ulysses4j::hopper {

// With kTakesTurns, the warpgroups start their products in a fixed rotation.
template <typename T, int kDim, int kStrip, int kTile, int kStages, bool kTakesTurns>
class Forward {
 public:
  using Cast = Roles<kStrip / 64>;

  __device__ __forceinline__ static void run(const Params& p, const Launch& launch) {
    Forward pass(p, launch);
    Cast::play([&] { pass.initialize(); }, [&] { pass.produce(); },
               [&](int warp) { pass.consume(warp); });
  }

 private:
  using QueryTile = Tile<kStrip, kDim>;
  using KeyTile = Tile<kTile, kDim>;
  using Scores = Fragment<16, kTile>;
  using Output = Fragment<16, kDim>;
  using Softmax = OnlineSoftmax<4>;

  static constexpr int kKAt = QueryTile::kBytes;
  static constexpr int kVAt = kKAt + kStages * KeyTile::kBytes;
  static constexpr int kOutAt = kVAt + kStages * KeyTile::kBytes;
  // The output leaves by TMA where there is room for it.
  static constexpr bool kStagesOutput = kOutAt + QueryTile::kBytes < kMostSharedBytes;
  static constexpr int kSlotAt = kOutAt + (kStagesOutput ? QueryTile::kBytes : 0);
  static constexpr int kQRingAt = kSlotAt + StripSlot::kBytes;
  static constexpr int kKRingAt = kQRingAt + Ring<1>::kBytes;
  static constexpr int kVRingAt = kKRingAt + Ring<kStages>::kBytes;
  static constexpr int kLoaderAt = kVRingAt + Ring<kStages>::kBytes;
  static_assert(kLoaderAt + Loader::kBytes <= kMostSharedBytes && kStrip % 64 == 0);

  __device__ Forward(const Params& p, const Launch& launch) : p_(p), launch_(launch) {}

  __device__ KeyTile k() const { return {base_ + kKAt + k_ring_.stage() * KeyTile::kBytes}; }
  __device__ KeyTile v() const { return {base_ + kVAt + v_ring_.stage() * KeyTile::kBytes}; }

  __device__ void initialize() const {
    q_ring_.initialize(Cast::kConsumerWarps);
    k_ring_.initialize(Cast::kConsumerWarps);
    v_ring_.initialize(Cast::kConsumerWarps);
    loader_.initialize();
  }

  // K runs one tile ahead of V, and the first goes out while the last strip still holds Q.
  __device__ __forceinline__ void produce() {
    Schedule<kQueries, kStrip> schedule;
    while (true) {
      const auto strip = schedule.take(p_, launch_);
      const int kv_head = p_.kv_head_of(strip.head);
      const auto load_k = [&](int key) {
        if (key >= strip.other_end) return;
        k_ring_.await_empty();
        const Source<KeyTile> source{k(), launch_.k};
        Loader::load(k_ring_.fill(), {strip.batch, key, kv_head}, source);
      };
      load_k(strip.other_start);
      q_ring_.await_empty();
      slot_.write(strip);
      if (strip.is_empty()) break;
      Loader::load(q_ring_.fill(), {strip.batch, strip.start, strip.head},
                   Source<QueryTile>{q_, launch_.q});
#pragma unroll 1
      for (int key = strip.other_start; key < strip.other_end; key += kTile) {
        load_k(key + kTile);
        v_ring_.await_empty();
        const Source<KeyTile> source{v(), launch_.v};
        loader_.load_document(v_ring_.fill(), {strip.batch, key, kv_head}, strip.other_limit,
                              p_.keys, source);
      }
    }
    q_ring_.fill().arrive();
    schedule.retire();
  }

  __device__ __forceinline__ void consume(int warp) {
    const int group = warp / kGroupWarps;
    if (group == Cast::kGroups - 1) pass_turn(group);
    while (true) {
      q_ring_.await_full();
      const auto strip = slot_.read<kQueries>(p_);
      if (strip.is_empty()) break;
      Output out;
      Softmax softmax[2];
      if (strip.other_start < strip.other_end) {
        attend(strip, warp, softmax, out);
      } else {
        q_ring_.release();
      }
      finish(strip, 16 * warp, softmax, out);
      __syncwarp();  // lets ptxas keep the rings and descriptors in uniform registers
    }
    if (kStagesOutput) await_store_sources();
  }

  __device__ __forceinline__ void attend(const Strip<kQueries>& strip, int warp,
                                         Softmax (&softmax)[2], Output& out) {
    const int group = warp / kGroupWarps;
    const int query = strip.start + 16 * warp;
    const QueryTile q = q_.from(64 * group);
    Scores s;
    k_ring_.await_full();
    start_row_products<T>(s, q, k());  // S = Q Kᵀ
    await_products<0>(s);
    k_ring_.release();
    weigh(strip, query, strip.other_start, softmax, s);
    Weights<T, kTile> weights(s);
    if (strip.other_start + kTile < strip.other_end) k_ring_.await_full();

#pragma unroll 1
    for (int key = strip.other_start + kTile; key < strip.other_end; key += kTile) {
      await_turn(group);
      start_row_products<T>(s, q, k());
      v_ring_.await_full();
      start_weighted_rows(out, weights, v());  // O += P V, of the tile before
      pass_turn(group);
      await_products<1>(s);
      k_ring_.release();
      const float2 rescale = weigh(strip, query, key, softmax, s);
      // This branch also keeps ptxas from moving the next wait ahead of the exponentials.
      pin(s);
      if (key + kTile < strip.other_end) k_ring_.await_full();
      await_products<0>(out);
      v_ring_.release();
      weights = Weights<T, kTile>(s);
      out.for_each([&](int i, int, float& x) { x *= i == 0 ? rescale.x : rescale.y; });
    }

    q_ring_.release();
    v_ring_.await_full();
    start_weighted_rows(out, weights, v());
    await_products<0>(out);
    v_ring_.release();
  }

  // Turns products into weights, and returns the factors on the two rows of the earlier output.
  __device__ __forceinline__ float2 weigh(const Strip<kQueries>& strip, int query, int key,
                                          Softmax (&softmax)[2], Scores& s) const {
    ScoreTile<kQueries, false, 16, kTile>(strip, strip.head, query, key).score(s);
    float rescale[2], offset[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float top[2] = {s(i, 0), s(i, 1)};
#pragma unroll
      for (int j = 2; j < s.kLaneColumns; ++j) top[j % 2] = fmaxf(top[j % 2], s(i, j));
      rescale[i] = softmax[i].raise(fmaxf(top[0], top[1]), p_.scale);
      offset[i] = softmax[i].reference() * (p_.scale * kLog2E);
    }
    if (__any_sync(kAllLanes, !(fmaxf(fabsf(offset[0]), fabsf(offset[1])) < kLargestFused))) {
      s.for_each([&](int i, int, float& x) { x -= softmax[i].reference(); });
      offset[0] = offset[1] = 0;
    }
    s.for_each([&](int i, int, float& x) {
      x = softmax[i].count(exp2_approx(fmaf(x, p_.scale * kLog2E, -offset[i])));
    });
    return {rescale[0], rescale[1]};
  }

  __device__ __forceinline__ void finish(const Strip<kQueries>& strip, int row,
                                         const Softmax (&softmax)[2], Output& out) const {
    const Place place{strip.batch, strip.start + row, strip.head};
    const float sink = p_.sinks == nullptr ? -INFINITY : p_.sinks[place.head];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const auto result = softmax[i].finish(sink, p_.scale);
#pragma unroll
      for (int j = 0; j < out.kLaneColumns; ++j) {
        out(i, j) = result.factor == 0 ? 0 : out(i, j) * result.factor;
      }
      const int query = place.token + out.row(i);
      if (query < strip.end && lane() % 4 == 0) {
        *p_.lse.at<float>(place.batch, query, place.head) = result.lse;
      }
    }
    const bool wide = (p_.wide & kWideOut) != 0;
    if (!kStagesOutput || wide || place.token + 16 > strip.end) {
      store<T, false>(
          {p_.out, place.batch, place.head, place.token, strip.end, 0, p_.value_dim, wide, false},
          out);
      return;
    }
    const QueryTile staged = QueryTile{base_ + kOutAt}.from(row);
    await_store_sources();
    __syncwarp();  // the last strip's rows have left
    Weights<T, kDim>(out).store_in(staged);
    fence_async_proxy();
    __syncwarp();  // these are whole
    if (elected()) {
#pragma unroll
      for (int i = 0; i < QueryTile::kPanels; ++i) {
        store_box(launch_.out, place, i * kPanelColumns, staged.from(0, i).base);
      }
      commit_stores();
    }
  }

  // Barrier 0 is the block's.
  __device__ static void await_turn(int group) {
    if (kTakesTurns) sync_at<2 * kGroupThreads>(1 + group);
  }

  __device__ static void pass_turn(int group) {
    if (kTakesTurns) arrive_at<2 * kGroupThreads>(group + 1 == Cast::kGroups ? 1 : 2 + group);
  }

  const Params& p_;
  const Launch& launch_;
  const uint32_t base_ = shared_memory();
  const QueryTile q_{base_};
  const StripSlot slot_{base_ + kSlotAt};
  Ring<1> q_ring_{base_ + kQRingAt, launch_};
  Ring<kStages> k_ring_{base_ + kKRingAt, launch_};
  Ring<kStages> v_ring_{base_ + kVRingAt, launch_};
  Loader loader_{base_ + kLoaderAt, launch_};
};

}  // namespace ulysses4j::hopper
