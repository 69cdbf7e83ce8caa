package io.github.ulysses4j.basics;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.KvCache;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/** Inference with one KV head on four ranks: a prompt in two chunks, and then single tokens. */
public final class Sample12KvCache {
  private Sample12KvCache() {}

  /** Prints the last token's output, and rank 0's share of the cache. */
  public static void main(String[] args) {
    Ranks.run(4, Sample12KvCache::infer);
  }

  private static void infer(Communicator world) {
    // @start region=cache
    var shape = AttentionShape.of(DType.F32, 1, 8, 64).withKvHeads(1);
    try (var cache = KvCache.open(world, shape, AttentionOptions.causal())) {
      for (int tokens : new int[] {1024, 1021, 1, 1, 1}) {
        var layout = TokenLayout.contiguous(tokens, world.size()); // one token is rank 0's
        try (var arena = TensorArena.on(world.device())) {
          Inputs mine = project(cache.length(), layout, world.rank(), arena);
          Tensor out = cache.attend(mine.q(), mine.k(), mine.v(), layout, arena).out();
          report(cache, out);
        }
      }
    }
    // @end
  }

  private record Inputs(Tensor q, Tensor k, Tensor v) {}

  /** Makes q, k and v for this rank's new tokens, as a model's projection would. */
  private static Inputs project(long cached, TokenLayout layout, int rank, TensorArena arena) {
    long tokens = layout.localLength(rank);
    Tensor v = arena.allocate(DType.F32, 1, tokens, 1, 64);
    for (long i = 0; i < tokens; i++) {
      v.select(1, i).fill((double) (cached + layout.position(rank, i)));
    }
    Tensor k = arena.allocate(DType.F32, v.shape()).fill(1);
    return new Inputs(arena.allocate(DType.F32, 1, tokens, 8, 64).fill(0), k, v);
  }

  private static void report(KvCache cache, Tensor out) {
    if (cache.length() == 2048 && out.size(1) > 0) {
      System.out.printf("out[2047] = %.1f%n", out.get(0, 0, 0, 0));
      System.out.printf("%d KiB of the 1024 are on rank 0%n", cache.bytes() >> 10);
    }
  }
}
