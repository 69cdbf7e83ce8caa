// The forward kernel's producer warp. It turns the block's strips into one stream of tiles, in
// which K runs one tile ahead of V, also from one strip to the next.
#pragma once

#include "../tile_list.cuh"
#include "forward_buffers.cuh"

namespace ulysses4j::hopper {

template <Kind kKind, typename Buffers>
class ForwardProducer {
 public:
  __device__ ForwardProducer(const Params& p, const LaunchParams& launch, Buffers& buffers)
      : p_(p), launch_(launch), buffers_(buffers) {}

  __device__ __forceinline__ void run() {
    if (elect_one()) {
      prefetch_map(launch_.q);
      prefetch_map(launch_.k);
      prefetch_map(launch_.v);
    }
    buffers_.scheduler.for_each_strip(p_, launch_, [&](const auto& strip) { load_strip(strip); });
    buffers_.k_ring.await_empty();
    TileNote{TileNote::kNoTile}.write(buffers_.note());
    buffers_.k_ring.fill().arrive();
    load_previous_values();
  }

 private:
  static constexpr int kTile = Buffers::kTile, kCluster = Buffers::kCluster;

  // A strip that sees no key still needs its output written, so it gets one tile that is all
  // masked.
  __device__ __forceinline__ void load_strip(const Strip<kQueries>& strip) {
    const RowCoords queries{strip.batch, strip.start + Buffers::first_row(), strip.head};
    if (elect_one()) {
      buffers_.q().for_each_panel(
          [&](uint32_t, int column) { tma_prefetch(launch_.q, queries, column); });
    }
    const int kv_head = p_.kv_head_of(strip.head);
    TileCursor<kTile, kKind != kUnmasked> cursor(strip, strip.head);
    bool is_first = true;
#pragma unroll 1
    do {
      const int index = max(cursor.index(), 0);
      const RowCoords keys{strip.batch, strip.other_start + index * kTile, kv_head};
      const bool partial = cursor.has_ended() ? !strip.sees_nothing() : cursor.is_partial();
      const bool covered = strip.covers(queries.token, Buffers::kQueries, keys.token, kTile);
      cursor.advance(strip, strip.head);

      buffers_.k_ring.await_empty();
      TileNote::of(index)
          .with(TileNote::kFirst, is_first)
          .with(TileNote::kLast, cursor.has_ended())
          .with(TileNote::kMasked, partial || !covered)
          .with(TileNote::kPartial, partial)
          .write(buffers_.note());
      const TmaSource<typename Buffers::KeyTile> k{buffers_.k(), launch_.k, Reuse::kSoon};
      TmaLoader::load<kCluster>(buffers_.k_ring.fill(), keys, k);
      load_previous_values();
      previous_ = keys;
      previous_limit_ = strip.other_limit;
      if (is_first) load_queries(strip, queries);
      is_first = false;
    } while (!cursor.has_ended());
    if (p_.accumulate) prefetch_output(queries, strip.end);
  }

  __device__ __forceinline__ void load_queries(const Strip<kQueries>& strip, RowCoords queries) {
    buffers_.q_ring.await_empty();
    buffers_.slot(++strips_).write(strip);
    const TmaSource<typename Buffers::QueryTile> q{buffers_.q(), launch_.q, Reuse::kNever};
    TmaLoader::load(buffers_.q_ring.fill(), queries, q);
  }

  // The block's first tile of K has no V before it. The consumers multiply by whatever the buffer
  // holds, and discard the result.
  __device__ __forceinline__ void load_previous_values() {
    buffers_.v_ring.await_empty();
    const TmaSource<typename Buffers::ValueTile> v{buffers_.v(), launch_.v, Reuse::kSoon};
    const Mbarrier full = buffers_.v_ring.fill();
    if (previous_.token < 0) return full.arrive();
    buffers_.loader.template load_document<kKind, kCluster>(full, previous_,
                                                            {0, previous_limit_, p_.keys}, v);
  }

  // Brings the f32 rows that the epilogue will merge with into the L2 cache.
  __device__ __forceinline__ void prefetch_output(RowCoords queries, int end) const {
    constexpr int kLineFloats = 32;
    end = min(end, queries.token + Buffers::kQueries);
#pragma unroll 1
    for (int query = queries.token + lane(); query < end; query += kLanes) {
      const float* row = p_.out.at<float>(queries.batch, query, queries.head);
#pragma unroll
      for (int column = 0; column < Buffers::kOutDim; column += kLineFloats) {
        if (column < p_.value_dim) prefetch_line(row + column);
      }
    }
  }

  const Params& p_;
  const LaunchParams& launch_;
  Buffers& buffers_;
  unsigned strips_ = 0;
  RowCoords previous_{0, -1, 0};  // the tile whose V comes next
  int previous_limit_ = 0;        // the end of its document
};

}  // namespace ulysses4j::hopper
