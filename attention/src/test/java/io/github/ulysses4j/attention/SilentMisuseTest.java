package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BOOL;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.testing.GpuRanks;
import io.github.ulysses4j.attention.testing.GpuRanks.Transport;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import java.util.stream.LongStream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Mistakes that must be refused although the shapes agree on all ranks, since they would silently
 * give wrong numbers.
 */
class SilentMisuseTest {
  private static final AttentionOptions CAUSAL = AttentionOptions.causal();
  private static final Executor THREADS = task -> Thread.ofPlatform().daemon().start(task);
  private static final AttentionShape SHAPE = AttentionShape.of(F32, 1, 2, 8);

  /**
   * A mistake on two ranks: what each rank runs, and the words that the error must contain. The
   * code returns the tensor that the caller would read next.
   */
  enum Misuse {
    PASSES(SilentMisuseTest::backwardThroughAnotherPass, "that of call 1", "that of call 2"),
    CACHES(SilentMisuseTest::decodeOnAnotherCache, "begun in call 1", "begun in call 2"),
    SINKS((world, arena) -> forward(world, withOwnSinks(world, arena), arena), "Rank 1", "sinks"),
    CACHE_SINKS(SilentMisuseTest::cacheWithOwnSinks, "Rank 1 differs", "sinks"),
    MASKS(SilentMisuseTest::forwardWithOwnMask, "Rank 1 differs", "block mask"),
    BIASES(SilentMisuseTest::forwardWithOwnBias, "Rank 1 differs", "bias"),
    PADDING(
        (world, arena) ->
            forward(world, CAUSAL.withPadding(Padding.right(2L + world.rank())), arena),
        "right padding [2]"),
    SLOPES(SilentMisuseTest::forwardWithOwnSlopes, "ALiBi #"),
    // Both ranks hold positions 8 to 11 and neither holds 12 to 15, so the total length is right.
    PAGES(
        (world, arena) -> overPages(world, arena, CAUSAL, 16, 4L * world.rank(), 8),
        "Rank 1 holds the key at position 8");

    // The lambdas hold no state.
    @SuppressWarnings("ImmutableEnumChecker")
    private final BiFunction<Communicator, TensorArena, Tensor> body;

    @SuppressWarnings("ImmutableEnumChecker")
    private final String[] words;

    Misuse(BiFunction<Communicator, TensorArena, Tensor> body, String... words) {
      this.body = body;
      this.words = words;
    }

    void assertRefused(Communicator world, TensorArena arena) {
      assertThatThrownBy(() -> body.apply(world, arena).toFloatArray())
          .hasMessageContainingAll(words);
    }
  }

  @ParameterizedTest
  @EnumSource
  void everyRankIsRefusedOnTheCpu(Misuse misuse) {
    Ranks.of(2).connect().stream()
        .map(
            world ->
                CompletableFuture.runAsync(() -> onRank(world, misuse::assertRefused), THREADS))
        .toList()
        .forEach(CompletableFuture::join);
  }

  @ParameterizedTest
  @EnumSource
  @NeedsGpu(devices = 2, nccl = true)
  void noRankCanDownloadAResultOnGpus(Transport transport) {
    for (Misuse misuse : Misuse.values()) {
      try (var world = GpuRanks.open(transport, 2)) {
        world.run(rank -> prepare(world.ranks().get(rank)));
        world.run(rank -> onRank(world.ranks().get(rank), misuse::assertRefused));
      }
    }
  }

  @Test
  @NeedsGpu(emulator = true, devices = 2, nccl = true)
  void comparingPagesAndSinksMakesNoHostWait() {
    try (var gpus = GpuRanks.open(Transport.NCCL_PROCESSES, 2)) {
      BiConsumer<Communicator, TensorArena> step =
          (world, arena) -> {
            AttentionOptions options = CAUSAL.withSinks(arena.allocate(F32, 2).fill(0));
            long waits = Emulator.counter("threadHostWaits");
            Tensor out = overPages(world, arena, options, 16, 4L * world.rank());
            assertThat(Emulator.counter("threadHostWaits")).isEqualTo(waits);
            // Eight keys and the sink have equal weights, and the values are 0 and 4.
            assertThat(out.toFloatArray()).containsOnly(new float[] {16f / 9}, within(1e-5f));
          };
      gpus.run(rank -> prepare(gpus.ranks().get(rank)));
      gpus.run(rank -> onRank(gpus.ranks().get(rank), step));
    }
  }

  @Test
  void aSequenceKeepsTheSinksThatItBeganWith() {
    Ranks.run(
        2,
        world -> {
          try (var arena = TensorArena.on(world.device())) {
            changeSinksWhileDecoding(world, arena);
          }
        });
  }

  @Test
  @NeedsGpu(devices = 2, nccl = true)
  void aSequenceKeepsTheSinksThatItBeganWithOnGpus() {
    try (var gpus = GpuRanks.open(Transport.NCCL_PROCESSES, 2)) {
      gpus.run(rank -> prepare(gpus.ranks().get(rank)));
      gpus.run(rank -> onRank(gpus.ranks().get(rank), SilentMisuseTest::changeSinksWhileDecoding));
    }
  }

  /** All scores are 0 and all values 1, so n keys give n / (n + exp(sink)). */
  private static void changeSinksWhileDecoding(Communicator world, TensorArena arena) {
    Tensor sinks = arena.allocate(F32, 2).fill(Double.NaN);
    var options = CAUSAL.withScale(0).withSinks(sinks);
    try (var cache = KvCache.open(world, SHAPE, options)) {
      for (float weight : new float[] {1, 3}) {
        sinks.fill(Math.log(weight));
        cache.truncate(0);
        for (int step = 0; step < 2; step++) {
          float keys = 2 * step + world.rank() + 1;
          assertThat(append(cache, arena).toFloatArray())
              .containsOnly(new float[] {keys / (keys + weight)}, within(1e-5f));
          sinks.fill(5 + world.rank());
        }
      }
    }
  }

  /**
   * The ranks compare bit sets of positions for the short sequence, and lists of ranges for the
   * long one.
   */
  @ParameterizedTest
  @ValueSource(longs = {1000, 1L << 40})
  void pagesMayLeaveGapsButNotShareOnePosition(long length) {
    long late = length - 100;
    BiFunction<Communicator, Long, float[]> run =
        (world, start) -> {
          try (var arena = TensorArena.on(world.device())) {
            long[] starts = world.rank() == 0 ? new long[] {0, late} : new long[] {8, start};
            return overPages(world, arena, CAUSAL, length, starts).toFloatArray();
          }
        };

    for (float[] out : Ranks.call(2, world -> run.apply(world, late + 4))) {
      assertThat(out).containsOnly(new float[] {2}, within(1e-5f));
    }
    assertThatThrownBy(() -> Ranks.call(2, world -> run.apply(world, late + 3)))
        .hasMessageContaining("Rank 1 holds the key at position " + (late + 3));
  }

  @Test
  void resultsThatInterleaveWithInputsAreFineAndThoseThatOverlapAreNot() {
    try (var arena = TensorArena.on(Device.cpu())) {
      Tensor packed = arena.allocate(F32, 1, 4, 5, 8).fill(1);
      Tensor x = packed.slice(2, 0, 2);
      Tensor lse = arena.allocate(F32, 1, 2, 4);
      var call = AttentionCall.of(x, x, x, CAUSAL);
      LocalAttention kernel = LocalAttention.on(Device.cpu());
      var apart = AttentionOutput.of(packed.slice(2, 2, 2).fill(0), lse);

      kernel.forward(call, apart);

      assertThat(apart.out().toFloatArray()).containsOnly(new float[] {1}, within(1e-6f));
      Tensor sinks = lse.select(0, 0).select(1, 3);
      List<ThrowingCallable> misuses =
          List.of(
              () -> kernel.forward(call, AttentionOutput.of(packed.slice(2, 1, 2), lse)),
              () -> kernel.forward(AttentionCall.of(x, x, x, CAUSAL.withSinks(sinks)), apart),
              () -> apart.merge(apart),
              () -> apart.writeDelta(x, x.select(3, 0).transpose(1, 2)));
      for (ThrowingCallable misuse : misuses) {
        assertThatIllegalArgumentException()
            .isThrownBy(misuse)
            .withMessageContaining("shares memory");
      }
      assertThatIllegalArgumentException()
          .isThrownBy(() -> TokenLayout.zigzag(4, 2).unshard(x.slice(1, 0, 2), 1, 1, x))
          .withMessageContaining("overlaps");
    }
  }

  private static void onRank(Communicator world, BiConsumer<Communicator, TensorArena> body) {
    try (world;
        var arena = TensorArena.on(world.device())) {
      body.accept(world, arena);
    }
  }

  /** Loads the kernels, which could otherwise wait for a peer's NCCL kernel in this process. */
  private static void prepare(Communicator world) {
    try (var cache = KvCache.open(world, SHAPE, CAUSAL)) {
      cache.prepare(16);
      LocalAttention.on(world.device()).prepare(SHAPE, TokenLayout.contiguous(4, 2), CAUSAL);
    }
  }

  private static Tensor tokens(TensorArena arena, long count) {
    return arena.allocate(F32, 1, count, 2, 8).fill(1);
  }

  private static AttentionPass pass(
      Communicator world, AttentionOptions options, TensorArena arena) {
    var attention = SequenceParallelAttention.ulysses(world);
    Tensor x = tokens(arena, 2);
    return attention.forward(x, x, x, attention.layout(4), options, arena);
  }

  private static Tensor forward(Communicator world, AttentionOptions options, TensorArena arena) {
    try (var pass = pass(world, options, arena)) {
      return pass.out();
    }
  }

  private static Tensor backwardThroughAnotherPass(Communicator world, TensorArena arena) {
    try (var first = pass(world, CAUSAL, arena);
        var second = pass(world, CAUSAL, arena)) {
      return (world.rank() == 0 ? first : second).backward(tokens(arena, 2)).dq();
    }
  }

  private static Tensor decodeOnAnotherCache(Communicator world, TensorArena arena) {
    try (var first = KvCache.open(world, SHAPE, CAUSAL);
        var second = KvCache.open(world, SHAPE, CAUSAL)) {
      append(first, arena);
      append(second, arena);
      return append(world.rank() == 0 ? first : second, arena);
    }
  }

  private static Tensor append(KvCache cache, TensorArena arena) {
    Tensor x = tokens(arena, 1);
    return cache.attend(x, x, x, TokenLayout.contiguous(2, 2), arena).out();
  }

  private static AttentionOptions withOwnSinks(Communicator world, TensorArena arena) {
    return CAUSAL.withSinks(arena.allocate(F32, 2).fill(world.rank()));
  }

  private static Tensor cacheWithOwnSinks(Communicator world, TensorArena arena) {
    try (var cache = KvCache.open(world, SHAPE, withOwnSinks(world, arena))) {
      return append(cache, arena);
    }
  }

  private static Tensor forwardWithOwnMask(Communicator world, TensorArena arena) {
    Tensor mask = arena.allocate(BOOL, 1, 2, 2).fill(1);
    mask.select(1, 1).select(1, world.rank()).fill(0);
    return forward(world, CAUSAL.withBlockMask(mask, 2), arena);
  }

  private static Tensor forwardWithOwnBias(Communicator world, TensorArena arena) {
    return forward(
        world, CAUSAL.withBias(arena.allocate(F32, 1, 2, 4, 4).fill(world.rank())), arena);
  }

  private static Tensor forwardWithOwnSlopes(Communicator world, TensorArena arena) {
    float sign = world.rank() == 0 ? 1 : -1;
    return forward(world, CAUSAL.withAlibi(sign / 2, sign / 4), arena);
  }

  /** Attends with Q = 0 over pages of four tokens, whose values are four times the rank. */
  private static Tensor overPages(
      Communicator world,
      TensorArena arena,
      AttentionOptions options,
      long length,
      long... starts) {
    List<Tensor> pages =
        LongStream.of(starts).mapToObj(_ -> tokens(arena, 4).fill(4 * world.rank())).toList();
    var into = ForwardResult.allocate(arena::allocate, F32, 1, 1, 2, 8).asOutput();
    return KvPages.of(pages, pages, starts, length)
        .attend(world, tokens(arena, 1).fill(0), TokenLayout.contiguous(2, 2), options, into)
        .out();
  }
}
