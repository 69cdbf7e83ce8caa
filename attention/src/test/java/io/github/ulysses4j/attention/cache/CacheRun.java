package io.github.ulysses4j.attention.cache;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.KvCache;
import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.PadKind;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;

/** Feeds a causal case to a {@link KvCache} in chunks of the given lengths. */
record CacheRun(List<Integer> chunks, boolean zigzag, KvCacheOptions storage) {
  /** Returns a random case with only those options that a cache accepts. */
  static AttentionCase randomCase(long seed, int longest) {
    AttentionCase spec = AttentionCase.random(seed, longest);
    var random = new Random(seed);
    if (random.nextInt(3) == 0) {
      spec.dims(
          16 << random.nextInt(3), 16 << random.nextInt(3)); // real models' dims, read in place
    }
    spec.documents = null;
    spec.blockSize = 0;
    return spec.keys(spec.queries).causal().dropout(0);
  }

  /** As {@link #randomCase}, with several batch rows that are padded on the left with NaN. */
  static AttentionCase randomPaddedCase(long seed, int longest) {
    AttentionCase spec = randomCase(seed, longest);
    var random = new Random(~seed);
    spec.batch(random.nextInt(2, 5));
    // A row may have no padding, or no real token yet.
    long[] counts =
        random
            .longs(random.nextInt(6) == 0 ? 1 : spec.batch, -spec.keys / 5, spec.keys * 6L / 5 + 1)
            .map(count -> Math.max(0, count))
            .toArray();
    return spec.with(new CaseMasks().padding(PadKind.LEADING, counts));
  }

  /**
   * Mixes single tokens and short chunks, which use flash-decoding, with longer chunks, which use
   * FlashAttention on the CPU.
   */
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

  /** Prefills a prompt in one chunk, and then decodes single tokens. */
  static CacheRun prompt(int length, int decoded, KvCacheOptions storage) {
    var chunks = new ArrayList<>(List.of(length - decoded));
    chunks.addAll(Collections.nCopies(decoded, 1));
    return new CacheRun(chunks, false, storage);
  }

  /**
   * Runs one rank's part and writes its rows of the results. Checks that the rank's memory stays
   * within the bounds that the cache reports.
   */
  void run(Communicator world, CaseInputs inputs, CaseResults results) {
    AttentionCase spec = inputs.spec;
    int most = Math.max(1, chunks.stream().reduce(0, Math::max));
    try (var options = TensorArena.on(world.device());
        var cache = KvCache.open(world, spec.shape(), inputs.options(options), storage)) {
      cache.prepare(spec.queries);
      long fixed = world.device().memory().liveBytes();
      int start = 0;
      for (int chunk : chunks) {
        TokenLayout layout =
            zigzag
                ? TokenLayout.zigzag(chunk, world.size())
                : TokenLayout.contiguous(chunk, world.size());
        try (var arena = TensorArena.on(world.device())) {
          long before = world.device().memory().liveBytes();
          Tensor q = shard(inputs.q, spec.qShape(), spec, start, layout, world, arena);
          Tensor k = shard(inputs.k, spec.kShape(), spec, start, layout, world, arena);
          Tensor v =
              storage.equals(storage.withValuesInKeys())
                  ? k.slice(3, 0, spec.valueDim)
                  : shard(inputs.v, spec.vShape(), spec, start, layout, world, arena);
          var into =
              ForwardResult.allocate(
                      arena::allocate, spec.dtype, spec.batch, q.size(1), spec.heads, spec.valueDim)
                  .asOutput();
          long notTheCaches = fixed + world.device().memory().liveBytes() - before;
          world.device().memory().resetPeak();

          cache.attend(q, k, v, layout, into);

          if (InternalCalls.scratchBlocks(world, stridedTransfer(world, into)).length == 0) {
            assertThat(world.device().memory().peakBytes() - notTheCaches)
                .as("peak; %s; %s", this, spec)
                .isLessThanOrEqualTo(
                    cache.bytesFor(spec.queries, most) + cache.scratchBytes(spec.queries, most));
          }
          collect(into, spec, start, layout, world.rank(), results);
        }
        start += chunk;
        assertThat(cache.length()).isEqualTo(start);
        assertThat(cache.bytes()).isLessThanOrEqualTo(cache.bytesFor(start, most));
      }
    }
  }

  /**
   * Returns a strided transfer, to find out whether the transport packs views in pool memory, as
   * NCCL does. The cache's bound does not include that memory.
   */
  private static Transfers stridedTransfer(Communicator world, AttentionOutput like) {
    Tensor strided = MemoryInternals.INTERNALS.placeholder(like.out().dtype(), 4, 4).slice(1, 0, 2);
    return new Transfers().send((world.rank() + 1) % world.size(), strided);
  }

  private static Tensor shard(
      float[] values,
      long[] shape,
      AttentionCase spec,
      int start,
      TokenLayout layout,
      Communicator world,
      TensorArena arena) {
    Tensor chunk = Tensor.wrap(values, shape).slice(1, start, layout.length());
    Tensor mine = layout.shard(chunk, 1, world.rank(), arena);
    return arena.allocate(spec.dtype, mine.shape()).copyFrom(mine);
  }

  /** Copies a rank's output and lse for one chunk into the results of the whole sequence. */
  static void collect(
      AttentionOutput mine,
      AttentionCase spec,
      int start,
      TokenLayout layout,
      int rank,
      CaseResults results) {
    double[] out = CaseResults.read(mine.out());
    double[] lse = CaseResults.read(mine.lse());
    int tokens = (int) layout.localLength(rank);
    int width = spec.heads * spec.valueDim;
    for (int row = 0; row < spec.batch; row++) {
      for (int i = 0; i < tokens; i++) {
        int query = start + (int) layout.position(rank, i);
        System.arraycopy(
            out,
            (row * tokens + i) * width,
            results.out,
            (row * spec.queries + query) * width,
            width);
        for (int head = row * spec.heads; head < (row + 1) * spec.heads; head++) {
          results.lse[head * spec.queries + query] = lse[head * tokens + i];
        }
      }
    }
  }
}
