// The warps of the backward kernel that move data: one loads tiles, one loads their lse and delta,
// and two add dQ to its sums. Each has only a few registers.
#pragma once

#include "../tile_list.cuh"
#include "add_order.cuh"
#include "backward_buffers.cuh"

namespace ulysses4j::hopper {

template <Kind kKind, typename Buffers>
class BackwardProducer {
 public:
  __device__ BackwardProducer(const Params& p, const LaunchParams& launch, Buffers& buffers)
      : p_(p), launch_(launch), buffers_(buffers) {}

  __device__ __forceinline__ void run(int warp) {
    if (warp == 0) {
      load_strips();
    } else if (warp == 1) {
      for_each_strip([&](const auto& strip) { load_statistics(strip); });
    } else if (Buffers::kStagesSums) {
      BufferRing<1> ring = buffers_.sum_ring(warp - 2);
      for_each_strip([&](const auto& strip) { add_sums(strip, warp - 2, ring); });
    }
  }

 private:
  static constexpr int kTile = Buffers::kTile;
  using Sums = typename Buffers::Sums;
  // The tiles of all strips are those of the sums.
  using Cursor = TileCursor<kTile, kKind != kUnmasked, true>;

  // A strip's first tile of queries loads while the consumers still use the previous K and V.
  __device__ __forceinline__ void load_strips() {
    if (elect_one()) {
      prefetch_map(launch_.q);
      prefetch_map(launch_.k);
      prefetch_map(launch_.v);
      prefetch_map(launch_.out);
    }
    TileScheduler<kKeys, Buffers::kStrip>().for_each_strip(p_, launch_, [&](Strip<kKeys>& strip) {
      const RowCoords keys{strip.batch, strip.start, p_.kv_head_of(strip.head)};
      if (elect_one()) {
        buffers_.k().for_each_panel([&](uint32_t, int at) { tma_prefetch(launch_.k, keys, at); });
        buffers_.v().for_each_panel([&](uint32_t, int at) { tma_prefetch(launch_.v, keys, at); });
      }
      Cursor cursor(strip, strip.head);
      if (cursor.has_ended()) strip.other_end = strip.other_start;
      bool is_first = true;
#pragma unroll 1
      do {
        if (!cursor.has_ended()) load_queries(strip, cursor);
        if (is_first) load_keys(strip, keys);
        is_first = false;
      } while (!cursor.has_ended());
    });
    buffers_.key_ring.await_empty();
    buffers_.slot().write(Strip<kKeys>(p_));
    buffers_.key_ring.fill().arrive();
  }

  __device__ __forceinline__ void load_keys(const Strip<kKeys>& strip, RowCoords keys) {
    buffers_.key_ring.await_empty();
    buffers_.slot().write(strip);
    buffers_.loader.template load_document<kKind>(
        buffers_.key_ring.fill(), keys, {keys.token, strip.end, p_.keys},
        TmaSource<typename Buffers::KeyTile>{buffers_.k(), launch_.k, Reuse::kNever},
        TmaSource<typename Buffers::ValueTile>{buffers_.v(), launch_.v, Reuse::kNever});
    converge();
  }

  // Loads the cursor's tile, and advances the cursor.
  __device__ __forceinline__ void load_queries(const Strip<kKeys>& strip, Cursor& cursor) {
    buffers_.query_ring.await_empty();
    const TmaSource<typename Buffers::QueryTile> q{buffers_.q(), launch_.q, Reuse::kSoon};
    const TmaSource<typename Buffers::OutputTile> dout{buffers_.dout(), launch_.out, Reuse::kSoon};
    buffers_.loader.template load_document<kKind>(
        buffers_.query_ring.fill(), {strip.batch, cursor.start(strip), strip.head},
        {strip.other_first, strip.other_limit, p_.queries}, q, dout);
    converge();
    cursor.advance(strip, strip.head);
  }

  // Calls visit for each strip that the loading warp passes on.
  template <typename Visit>
  __device__ __forceinline__ void for_each_strip(Visit visit) {
    while (true) {
      buffers_.key_ring.await_full();
      const auto strip = buffers_.slot().read(p_);
      if (strip.is_empty()) break;
      __syncwarp();  // one lane releases the slot for the whole warp
      buffers_.key_ring.release();
      visit(strip);
      converge();
    }
  }

  __device__ __forceinline__ void load_statistics(const Strip<kKeys>& strip) {
#pragma unroll 1
    for (Cursor cursor(strip, strip.head); !cursor.has_ended();) {
      const RowCoords coords{strip.batch, cursor.start(strip), strip.head};
      const bool partial = cursor.is_partial();
      const bool covered = strip.covers(strip.start, Buffers::kStrip, coords.token, kTile);
      cursor.advance(strip, strip.head);
      const TileNote note = TileNote::of(static_cast<unsigned>(coords.token) / kTile)
                                .with(TileNote::kLast, cursor.has_ended())
                                .with(TileNote::kMasked, partial || !covered)
                                .with(TileNote::kPartial, partial);
      const typename Buffers::Statistics::Values values(p_, coords, strip.other_start,
                                                        strip.other_end);
      buffers_.query_ring.await_empty();
      buffers_.statistics().write(values, note.with(TileNote::kHuge, values.any_is_huge()));
      __syncwarp();  // one lane signals the barrier for the whole warp
      buffers_.query_ring.fill().arrive();
    }
  }

  __device__ __forceinline__ void add_sums(const Strip<kKeys>& strip, int group,
                                           BufferRing<1>& ring) {
    const bool in_order = launch_.progress != nullptr;
    const AddOrder order(launch_, strip, group);
#pragma unroll 1
    for (Cursor cursor(strip, strip.head); !cursor.has_ended(); cursor.advance(strip, strip.head)) {
      const unsigned query = cursor.start(strip);
      if (in_order) order.await_queries(query);
      ring.await_full();
      const int bytes = Sums::parts(p_, query / kTile, group) * Sums::kPartBytes;
      if (bytes > 0 && elect_one()) {
        bulk_add(
            Sums::part_of(p_, launch_, strip.batch, strip.head, query / kTile, group * kGroupWarps),
            buffers_.staged_sums(group * kGroupWarps), bytes);
        commit_stores();
      }
      await_store_sources();
      ring.release();
      if (in_order) {
        await_stores();
        order.release_queries(query);
      }
      converge();
    }
    if (kKind != kUnmasked && in_order) order.release_all_queries();
  }

  const Params& p_;
  const LaunchParams& launch_;
  Buffers& buffers_;
};

}  // namespace ulysses4j::hopper
