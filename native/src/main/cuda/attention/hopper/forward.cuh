// The forward pass of FlashAttention-3 (Shah et al., 2024). A producer warp loads tiles with TMA,
// and each consumer warpgroup works on 64 queries of the strip. A warpgroup computes the softmax of
// one tile while the tensor cores multiply the previous tile's weights by V, and then while they
// work for the other warpgroups.
#pragma once

#include "../output.cuh"
#include "pipeline.cuh"
#include "schedule.cuh"

namespace ulysses4j::hopper {

// A block keeps kStrip queries, and loops over the keys in tiles of kTile. With kPingPong, the
// warpgroups start their products in a fixed rotation, so that one's softmax overlaps another's
// products.
template <typename T, int kDim, int kStrip, int kTile, int kStages, bool kPingPong>
class Forward {
 public:
  using Warps = WarpRoles<kStrip / 64>;

  __device__ __forceinline__ static void run(const Params& p, const LaunchParams& launch) {
    Forward pass(p, launch);
    Warps::run([&] { pass.initialize(); }, [&] { pass.produce(); },
               [&](int warp) { pass.consume(warp); });
  }

 private:
  using QueryTile = Tile<kStrip, kDim>;
  using KeyTile = Tile<kTile, kDim>;
  using Scores = Fragment<16, kTile>;
  using Output = Fragment<16, kDim>;
  using Softmax = OnlineSoftmax<4>;

  // The layout of shared memory, as offsets in bytes. Q comes first.
  static constexpr int kKAt = QueryTile::kBytes;
  static constexpr int kVAt = kKAt + kStages * KeyTile::kBytes;
  static constexpr int kOutAt = kVAt + kStages * KeyTile::kBytes;
  // The output is stored with TMA if shared memory has room to stage it.
  static constexpr bool kStagesOutput = kOutAt + QueryTile::kBytes < kMostSharedBytes;
  static constexpr int kSlotAt = kOutAt + (kStagesOutput ? QueryTile::kBytes : 0);
  static constexpr int kQRingAt = kSlotAt + StripSlot::kBytes;
  static constexpr int kKRingAt = kQRingAt + BufferRing<1>::kBytes;
  static constexpr int kVRingAt = kKRingAt + BufferRing<kStages>::kBytes;
  static constexpr int kLoaderAt = kVRingAt + BufferRing<kStages>::kBytes;
  static_assert(kLoaderAt + TmaLoader::kBytes <= kMostSharedBytes && kStrip % 64 == 0);

  __device__ Forward(const Params& p, const LaunchParams& launch) : p_(p), launch_(launch) {}

  __device__ KeyTile k() const { return {base_ + kKAt + k_ring_.stage() * KeyTile::kBytes}; }
  __device__ KeyTile v() const { return {base_ + kVAt + v_ring_.stage() * KeyTile::kBytes}; }

  __device__ void initialize() const {
    q_ring_.initialize(Warps::kConsumerWarps);
    k_ring_.initialize(Warps::kConsumerWarps);
    v_ring_.initialize(Warps::kConsumerWarps);
    loader_.initialize();
  }

  // K is loaded one tile ahead of V. A strip's first tile of K is requested while the consumers
  // still use the previous strip's Q.
  __device__ __forceinline__ void produce() {
    TileScheduler<kQueries, kStrip> scheduler;
    while (true) {
      const auto strip = scheduler.take(p_, launch_);
      const int kv_head = p_.kv_head_of(strip.head);
      const auto load_k = [&](int key) {
        if (key >= strip.other_end) return;
        k_ring_.await_empty();
        const TmaSource<KeyTile> source{k(), launch_.k};
        TmaLoader::load(k_ring_.fill(), {strip.batch, key, kv_head}, source);
      };
      load_k(strip.other_start);
      q_ring_.await_empty();
      slot_.write(strip);
      if (strip.is_empty()) break;
      TmaLoader::load(q_ring_.fill(), {strip.batch, strip.start, strip.head},
                      TmaSource<QueryTile>{q_, launch_.q});
#pragma unroll 1
      for (int key = strip.other_start; key < strip.other_end; key += kTile) {
        load_k(key + kTile);
        v_ring_.await_empty();
        const TmaSource<KeyTile> source{v(), launch_.v};
        loader_.load_document(v_ring_.fill(), {strip.batch, key, kv_head}, strip.other_limit,
                              p_.keys, source);
      }
    }
    q_ring_.fill().arrive();
    scheduler.retire();
  }

  __device__ __forceinline__ void consume(int warp) {
    const int group = warp / kGroupWarps;
    if (group == Warps::kGroups - 1) pass_turn(group);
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
    softmax_step(strip, query, strip.other_start, softmax, s);
    RegisterTile<T, kTile> weights(s);
    if (strip.other_start + kTile < strip.other_end) k_ring_.await_full();

#pragma unroll 1
    for (int key = strip.other_start + kTile; key < strip.other_end; key += kTile) {
      await_turn(group);
      start_row_products<T>(s, q, k());
      v_ring_.await_full();
      start_weighted_rows(out, weights, v());  // O += P V, for the previous tile
      pass_turn(group);
      await_products<1>(s);
      k_ring_.release();
      const float2 rescale = softmax_step(strip, query, key, softmax, s);
      // This branch also keeps ptxas from moving the next wait ahead of the exponentials.
      pin_registers(s);
      if (key + kTile < strip.other_end) k_ring_.await_full();
      await_products<0>(out);
      v_ring_.release();
      weights = RegisterTile<T, kTile>(s);
      out.for_each([&](int i, int, float& x) { x *= i == 0 ? rescale.x : rescale.y; });
    }

    q_ring_.release();
    v_ring_.await_full();
    start_weighted_rows(out, weights, v());
    await_products<0>(out);
    v_ring_.release();
  }

  // One step of the online softmax. Turns the products in `s` into weights, and returns the factors
  // by which this lane's two rows of the output so far must be rescaled.
  __device__ __forceinline__ float2 softmax_step(const Strip<kQueries>& strip, int query, int key,
                                                 Softmax (&softmax)[2], Scores& s) const {
    mask_if_needed(s, strip, strip.head, query, key, false);
    float rescale[2], offset[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float tile_max[2] = {s(i, 0), s(i, 1)};
#pragma unroll
      for (int j = 2; j < s.kLaneColumns; ++j) tile_max[j % 2] = fmaxf(tile_max[j % 2], s(i, j));
      rescale[i] = softmax[i].update_max(fmaxf(tile_max[0], tile_max[1]), p_.scale);
      offset[i] = softmax[i].max_or_zero() * (p_.scale * kLog2E);
    }
    // With huge logits, subtract the maximum first: see kLargestFused.
    if (__any_sync(kAllLanes, !(fmaxf(fabsf(offset[0]), fabsf(offset[1])) < kLargestFused))) {
      s.for_each([&](int i, int, float& x) { x -= softmax[i].max_or_zero(); });
      offset[0] = offset[1] = 0;
    }
    s.for_each([&](int i, int, float& x) {
      x = softmax[i].add_to_sum(exp2_approx(fmaf(x, p_.scale * kLog2E, -offset[i])));
    });
    return {rescale[0], rescale[1]};
  }

  __device__ __forceinline__ void finish(const Strip<kQueries>& strip, int row,
                                         const Softmax (&softmax)[2], Output& out) const {
    const RowCoords coords{strip.batch, strip.start + row, strip.head};
    const float sink = p_.sinks == nullptr ? -INFINITY : p_.sinks[coords.head];
    write_output<T, true>(p_, coords.batch, coords.head, coords.token, strip.end,
                          {softmax[0].finish(sink, p_.scale), softmax[1].finish(sink, p_.scale)},
                          out);
  }

  // Warpgroup g waits for its turn on named barrier 1 + g. __syncthreads uses barrier 0.
  __device__ static void await_turn(int group) {
    if (kPingPong) sync_named_barrier<2 * kGroupThreads>(1 + group);
  }

  __device__ static void pass_turn(int group) {
    if (kPingPong)
      arrive_named_barrier<2 * kGroupThreads>(group + 1 == Warps::kGroups ? 1 : 2 + group);
  }

  const Params& p_;
  const LaunchParams& launch_;
  const uint32_t base_ = shared_memory();
  const QueryTile q_{base_};
  const StripSlot slot_{base_ + kSlotAt};
  BufferRing<1> q_ring_{base_ + kQRingAt, launch_};
  BufferRing<kStages> k_ring_{base_ + kKRingAt, launch_};
  BufferRing<kStages> v_ring_{base_ + kVRingAt, launch_};
  TmaLoader loader_{base_ + kLoaderAt, launch_};
};

}  // namespace ulysses4j::hopper
