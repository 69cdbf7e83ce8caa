// The forward pass of FlashAttention-3 (Shah et al., 2024). A producer warp loads tiles with TMA,
// and each consumer warpgroup works on 64 queries of the strip. A warpgroup computes the softmax of
// one tile while the tensor cores multiply the previous tile's weights by V, and then while they
// work for the other warpgroups.
//
// The pipeline does not drain between strips: a strip's first Q Kᵀ runs beside the last P V of the
// strip before it.
#pragma once

#include "../mask.cuh"
#include "../output.cuh"
#include "../scores.cuh"
#include "forward_producer.cuh"

namespace ulysses4j::hopper {

// With kPingPong, the warpgroups start their products in a fixed rotation, so that one's softmax
// overlaps another's products.
template <typename T, Kind kKind, bool kPingPong, typename Buffers>
class Forward {
 public:
  using Warps = typename Buffers::Warps;

  __device__ __forceinline__ static void run(const Params& p, const LaunchParams& launch) {
    Buffers buffers(launch);
    Warps::run([&] { buffers.initialize(); },
               [&](int warp) {
                 if (warp == 0) ForwardProducer<kKind, Buffers>(p, launch, buffers).run();
               },
               [&](int warp) { Forward(p, launch, buffers, warp).consume(); });
  }

 private:
  static constexpr int kTile = Buffers::kTile;
  using Scores = Fragment<16, kTile>;
  using Weights = RegisterTile<T, kTile>;
  using Output = Fragment<16, Buffers::kOutDim>;

  __device__ Forward(const Params& p, const LaunchParams& launch, Buffers& buffers, int warp)
      : p_(p), launch_(launch), buffers_(buffers), warp_(warp) {}

  __device__ int group() const { return warp_ / kGroupWarps; }
  __device__ int first_row() const { return Buffers::first_row() + 16 * warp_; }

  __device__ __forceinline__ void consume() {
    if (group() == Warps::kGroups - 1) pass_turn();
    await_keys();
    while (!note_.has(TileNote::kNoTile)) {
      buffers_.q_ring.await_full();
      ++strip_;
      add_tile<true>();
#pragma unroll 1
      while (!note_.has(TileNote::kFirst | TileNote::kNoTile)) add_tile<false>();
    }
    start_values();
    const auto results = finish(strip_);
    await_products<0>(out_);
    write(strip_, results);
    if (Buffers::kStagesOutput) await_store_sources();
  }

  // Computes one tile's weights, and adds the previous tile to the output. During a strip's first
  // tile, that one belongs to the strip before, whose output is then complete.
  template <bool kIsFirst>
  __device__ __forceinline__ void add_tile() {
    Scores s;
    auto q = buffers_.q().from(64 * group());
    // Keeps the compiler from holding all of Q's descriptors in registers.
    asm volatile("" : "+r"(q.offset));
    await_turn();  // the lanes have read the note, which one of them will release
    start_product<T, Buffers::kDim>(s, q, buffers_.k().transposed());  // S = Q Kᵀ
    start_values();
    pass_turn();
    RowResults<16> results;
    if (kIsFirst) {
      results = finish(strip_ - 1);
      softmax_ = {};
    }
    await_products<1>(s);
    buffers_.k_ring.release();

    if (kKind == kGeneral) score_tile().score(s);
    if (note_.has(TileNote::kLast | TileNote::kMasked)) {
      if (note_.has(TileNote::kLast)) buffers_.q_ring.release();
      if (note_.has(TileNote::kMasked)) mask_tile(s);
    }
    const auto rescaling = softmax_.absorb(s, p_.deferred_scale);  // S becomes P
    if (kKind == kGeneral) score_tile().drop_out(s);
    // The branch in this wait also keeps ptxas from moving the next one ahead of the exponentials.
    pin_registers(s);
    await_keys();

    await_products<0>(out_);
    buffers_.v_ring.release();
    weights_ = Weights(s);
    if (kIsFirst) {
      write(strip_ - 1, results);
      out_ = {};
    } else {
      rescaling.apply_to(out_);
    }
  }

  __device__ __forceinline__ void await_keys() {
    buffers_.k_ring.await_full();
    note_ = TileNote::read(buffers_.note());
  }

  // Starts O += P V.
  __device__ __forceinline__ void start_values() {
    buffers_.v_ring.await_full();
    start_adding_product<T, kTile>(out_, weights_, buffers_.v());
  }

  __device__ __forceinline__ auto score_tile() const {
    const auto strip = buffers_.slot(strip_).read(p_);
    return ScoreTile<kQueries, true, 16, kTile>(strip, strip.head, strip.start + first_row(),
                                                first_key(strip));
  }

  __device__ __forceinline__ void mask_tile(Scores& s) const {
    const auto strip = buffers_.slot(strip_).read(p_);
    mask_if_needed(s, strip, strip.head, strip.start + first_row(), first_key(strip),
                   kKind != kUnmasked && note_.has(TileNote::kPartial));
  }

  __device__ int first_key(const Strip<kQueries>& strip) const {
    return strip.other_start + note_.index() * kTile;
  }

  __device__ __forceinline__ RowResults<16> finish(unsigned number) const {
    return softmax_.finish(p_, buffers_.slot(number).read(p_).head);
  }

  __device__ __forceinline__ void write(unsigned number, RowResults<16> results) {
    const auto strip = buffers_.slot(number).read(p_);
    const RowCoords coords{strip.batch, strip.start + first_row(), strip.head};
    const Destination to =
        finish_output<true>(p_, coords.batch, coords.head, coords.token, strip.end, results, out_);
    if (!Buffers::kStagesOutput || to.is_f32 || coords.token + 16 > strip.end) {
      store<T, true>(to, out_);
    } else {
      const auto staged = buffers_.staged_output().from(16 * warp_);
      await_store_sources();
      __syncwarp();  // TMA has read the previous strip's rows
      RegisterTile<T, Buffers::kOutDim>(out_).store_in(staged);
      fence_async_proxy();
      __syncwarp();  // every lane has staged its rows
      if (elect_one()) {
        staged.for_each_panel(
            [&](uint32_t from, int column) { tma_store(launch_.out, coords, column, from); });
        commit_stores();
      }
    }
    converge();
  }

  // Warpgroup g waits for its turn on named barrier 1 + g. __syncthreads uses barrier 0.
  __device__ void await_turn() const {
    if (kPingPong) {
      sync_named_barrier<2 * kGroupThreads>(1 + group());
    } else {
      __syncwarp();
    }
  }

  __device__ void pass_turn() const {
    const int next = group() + 1 == Warps::kGroups ? 0 : group() + 1;
    if (kPingPong) arrive_named_barrier<2 * kGroupThreads>(1 + next);
  }

  const Params& p_;
  const LaunchParams& launch_;
  Buffers& buffers_;
  const int warp_;
  unsigned strip_ = 0;  // the current strip's number
  TileNote note_{};
  LazySoftmax<16> softmax_;
  Weights weights_{Scores{}};  // of the previous tile
  Output out_;
};

}  // namespace ulysses4j::hopper
