package io.github.ulysses4j.attention.cache;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.KvCache;
import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;

/** One way to feed a causal case to a {@link KvCache}. */
record CacheRun(List<Integer> chunks, boolean zigzag, KvCacheOptions storage) {
  /** Returns a random case that a cache takes. */
  static AttentionCase randomCase(long seed, int longest) {
    AttentionCase c = AttentionCase.random(seed, longest);
    var random = new Random(seed);
    if (random.nextInt(3) == 0) {
      c.dims(16 << random.nextInt(3), 16 << random.nextInt(3)); // read in place, as real ones are
    }
    c.documents = null;
    c.blockSize = 0;
    return c.keys(c.queries).causal().dropout(0);
  }

  /** Mixes single tokens, a few, and chunks for FlashAttention. */
  static CacheRun random(Random random, int length) {
    var chunks = new ArrayList<Integer>();
    for (int left = length; left > 0; left -= chunks.getLast()) {
      int most = List.of(1, 9, 40, length).get(random.nextInt(4));
      chunks.add(Math.min(left, random.nextInt(most + 1)));
    }
    int page = 1 + random.nextInt(random.nextBoolean() ? 8 : 80);
    return new CacheRun(
        chunks, random.nextBoolean(), KvCacheOptions.defaults().withPageTokens(page));
  }

  /** A prompt in one chunk, and then single tokens. */
  static CacheRun prompt(int length, int decoded, KvCacheOptions storage) {
    var chunks = new ArrayList<>(List.of(length - decoded));
    chunks.addAll(Collections.nCopies(decoded, 1));
    return new CacheRun(chunks, false, storage);
  }

  /** Runs one rank's part, writes its rows of the results, and holds its memory to the bounds. */
  void run(Communicator world, CaseInputs in, CaseResults results) {
    AttentionCase c = in.c;
    int most = Math.max(1, chunks.stream().reduce(0, Math::max));
    try (var options = TensorArena.on(world.device());
        var cache = KvCache.open(world, c.shape(), in.options(options), storage)) {
      cache.prepare(c.queries);
      long fixed = world.device().memory().liveBytes();
      int start = 0;
      for (int chunk : chunks) {
        TokenLayout layout =
            zigzag
                ? TokenLayout.zigzag(chunk, world.size())
                : TokenLayout.contiguous(chunk, world.size());
        try (var arena = TensorArena.on(world.device())) {
          long before = world.device().memory().liveBytes();
          Tensor q = shard(in.q, c.qShape(), c, start, layout, world, arena);
          Tensor k = shard(in.k, c.kShape(), c, start, layout, world, arena);
          Tensor v = shard(in.v, c.vShape(), c, start, layout, world, arena);
          var into =
              ForwardResult.allocate(
                      arena::allocate, c.dtype, c.batch, q.size(1), c.heads, c.valueDim)
                  .asOutput();
          long callers = fixed + world.device().memory().liveBytes() - before;
          world.device().memory().resetPeak();

          cache.attend(q, k, v, layout, into);

          if (world.scratchBlocks(probe(world, into)).length == 0) {
            assertThat(world.device().memory().peakBytes() - callers)
                .as("peak; %s; %s", this, c)
                .isLessThanOrEqualTo(
                    cache.bytesFor(c.queries, most) + cache.scratchBytes(c.queries, most));
          }
          collect(into, c, start, layout, world.rank(), results);
        }
        start += chunk;
        assertThat(cache.length()).isEqualTo(start);
        assertThat(cache.bytes()).isLessThanOrEqualTo(cache.bytesFor(start, most));
      }
    }
  }

  /** A transfer that NCCL would pack, which the bound leaves out. */
  private static Transfers probe(Communicator world, AttentionOutput like) {
    Tensor strided = Tensor.placeholder(like.out().dtype(), 4, 4).slice(1, 0, 2);
    return new Transfers().send((world.rank() + 1) % world.size(), strided);
  }

  private static Tensor shard(
      float[] values,
      long[] shape,
      AttentionCase c,
      int start,
      TokenLayout layout,
      Communicator world,
      TensorArena arena) {
    Tensor chunk = Tensor.wrap(values, shape).slice(1, start, layout.length());
    Tensor mine = layout.shard(chunk, 1, world.rank(), arena);
    return arena.allocate(c.dtype, mine.shape()).copyFrom(mine);
  }

  /** Writes a rank's rows of a chunk to their places. */
  static void collect(
      AttentionOutput mine,
      AttentionCase c,
      int start,
      TokenLayout layout,
      int rank,
      CaseResults results) {
    double[] out = CaseResults.read(mine.out());
    double[] lse = CaseResults.read(mine.lse());
    int tokens = (int) layout.localLength(rank);
    int width = c.heads * c.valueDim;
    for (int row = 0; row < c.batch; row++) {
      for (int i = 0; i < tokens; i++) {
        int query = start + (int) layout.position(rank, i);
        System.arraycopy(
            out, (row * tokens + i) * width, results.out, (row * c.queries + query) * width, width);
        for (int head = row * c.heads; head < (row + 1) * c.heads; head++) {
          results.lse[head * c.queries + query] = lse[head * tokens + i];
        }
      }
    }
  }
}
