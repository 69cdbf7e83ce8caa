package io.github.ulysses4j.attention.cache;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.KeyRanges;
import io.github.ulysses4j.attention.KvCache;
import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.attention.KvPages;
import io.github.ulysses4j.attention.Padding;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What a cache holds and sends, and what it refuses. {@link CacheContract} checks its results. */
class KvCacheTest {
  private static final AttentionOptions CAUSAL = AttentionOptions.causal();
  private static final AttentionShape SMALL = AttentionShape.of(F32, 1, 1, 16);
  private static final KvCacheOptions FOUR_TOKEN_PAGES =
      KvCacheOptions.defaults().withPageTokens(4);

  /**
   * Adds tokens with Q = 0 and V = position, and returns the output of this rank's last token,
   * which is the mean of the positions that it sees.
   */
  private static double add(Communicator world, KvCache cache, AttentionShape shape, int tokens) {
    var layout = TokenLayout.contiguous(tokens, world.size());
    long mine = layout.localLength(world.rank());
    try (var arena = TensorArena.on(Device.cpu())) {
      Tensor q = arena.allocate(shape.dtype(), 1, mine, shape.heads(), shape.dim()).fill(0);
      Tensor v = arena.allocate(shape.dtype(), 1, mine, shape.kvHeads(), shape.dim());
      for (long i = 0; i < mine; i++) {
        v.select(1, i).fill((double) (cache.length() + layout.position(world.rank(), i)));
      }
      Tensor out = cache.attend(q, v, v, layout, arena).out();
      return mine == 0 ? Double.NaN : out.get(0, mine - 1, 0, 0);
    }
  }

  @ParameterizedTest
  @CsvSource({"1, 2", "1, 3", "1, 4", "2, 4", "4, 4", "3, 2"})
  void eachRankHoldsAnEqualShareToWithinOnePage(int kvHeads, int ranks) {
    var shape = AttentionShape.of(F32, 1, 12, 16).withKvHeads(kvHeads);
    long tokenBytes = kvHeads * 2L * 16 * Float.BYTES;
    Ranks.run(
        ranks,
        world -> {
          try (var cache = KvCache.open(world, shape, CAUSAL, FOUR_TOKEN_PAGES)) {
            for (int length = 1; length <= 40; length++) {
              add(world, cache, shape, 1);
              assertThat((double) cache.bytes())
                  .isCloseTo(
                      (double) (length * tokenBytes) / ranks, within(4.0 * (double) tokenBytes));
              assertThat(world.device().memory().liveBytes()).isEqualTo(cache.bytes());
            }
          }
          assertThat(world.device().memory().liveBytes()).isZero();
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {32, 40, 64, 72, 80, 96, 128, 256})
  void int8TakesAtMost55PercentOfBf16(int dim) {
    for (int heads : new int[] {1, 3, 8}) {
      var shape = AttentionShape.of(BF16, 1, heads, dim);
      long[] bytes = new long[2];
      for (int i = 0; i < 2; i++) {
        KvCacheOptions storage =
            i == 0 ? KvCacheOptions.defaults() : KvCacheOptions.defaults().withInt8();
        try (var device = Device.openCpu();
            var world = Communicator.alone(device);
            var cache = KvCache.open(world, shape, CAUSAL, storage)) {
          add(world, cache, shape, 1);
          bytes[i] = device.memory().liveBytes();
        }
      }
      assertThat((double) bytes[1] / (double) bytes[0]).isBetween(0.5, 0.55);
    }
  }

  @Test
  void int8StaysWithin55PercentWhenShortPagesAreAskedFor() {
    var shape = AttentionShape.of(BF16, 1, 2, 64);
    try (var world = Communicator.alone(Device.cpu());
        var plain = KvCache.open(world, shape, CAUSAL, FOUR_TOKEN_PAGES);
        var int8 = KvCache.open(world, shape, CAUSAL, FOUR_TOKEN_PAGES.withInt8())) {
      assertThat((double) int8.bytesFor(4096, 1) / (double) plain.bytesFor(4096, 1))
          .isBetween(0.5, 0.55);
    }
  }

  @Test
  void aWindowKeepsOnlyThePagesThatItSees() {
    Ranks.run(
        1,
        world -> {
          try (var cache = KvCache.open(world, SMALL, CAUSAL.withWindow(6, 0), FOUR_TOKEN_PAGES)) {
            add(world, cache, SMALL, 30);
            for (int position = 30; position < 60; position++) {
              assertThat(add(world, cache, SMALL, 1)).isCloseTo(position - 3, within(1e-4));
              long pages = position / 4L - (position - 6) / 4 + 1;
              assertThat(world.device().memory().liveBytes()).isEqualTo(pages * 4 * 128);
            }
            assertThatIllegalArgumentException()
                .isThrownBy(() -> cache.truncate(50))
                .withMessageContainingAll("back to 50", "before 52", "Truncate to 0");
            cache.truncate(0);
            assertThat(cache.bytes()).isZero();
            assertThat(add(world, cache, SMALL, 3)).isCloseTo(1, within(1e-4));
          }
        });
  }

  @Test
  void theLastCallCanBeTruncatedEvenIfItsWindowHasLeftAPage() {
    Ranks.run(
        1,
        world -> {
          try (var cache = KvCache.open(world, SMALL, CAUSAL.withWindow(4, 0), FOUR_TOKEN_PAGES)) {
            add(world, cache, SMALL, 100);
            assertThat(cache.bytes()).isEqualTo(5 * 512);
            add(world, cache, SMALL, 8);
            cache.truncate(100);
            assertThat(add(world, cache, SMALL, 1)).isCloseTo(98, within(1e-4));
          }
        });
  }

  @Test
  void spillsPagesBeyondTheBudgetAndFreesTruncatedOnes() {
    Ranks.run(
        3,
        world -> {
          try (var host = Device.openCpu();
              var cache =
                  KvCache.open(world, SMALL, CAUSAL, FOUR_TOKEN_PAGES.withSpill(host, 600))) {
            add(world, cache, SMALL, 48);
            assertThat(world.device().memory().liveBytes()).isEqualTo(512);
            assertThat(cache.spilledBytes()).isEqualTo(3 * 512);
            cache.truncate(18);
            double mean = add(world, cache, SMALL, 1);
            assertThat(world.rank() == 0 ? mean : 9).isCloseTo(9, within(1e-4));
            assertThat(cache.bytes()).isEqualTo(world.rank() < 2 ? 1024 : 512);
            cache.truncate(0);
            assertThat(host.memory().liveBytes()).isZero();
          }
        });
  }

  @Test
  void aDecodeStepSendsNoMoreForALongerCache() {
    Ranks.run(
        4,
        world -> {
          try (var cache = KvCache.open(world, SMALL, CAUSAL, FOUR_TOKEN_PAGES)) {
            add(world, cache, SMALL, 404);
            long before = world.meter().bytesSent();
            add(world, cache, SMALL, 1);
            // Rank 0 sends q to three peers, and k and v to one. Each peer returns an output.
            assertThat(world.meter().bytesSent() - before)
                .isEqualTo(world.rank() == 0 ? 5 * 64 : 64);
          }
        });
  }

  @Test
  void aCallThatRunsOutOfMemoryAddsNothing() {
    try (var device = Device.openCpu();
        var world = Communicator.alone(device);
        var cache = KvCache.open(world, SMALL, CAUSAL, FOUR_TOKEN_PAGES)) {
      add(world, cache, SMALL, 6);
      device.memory().setLimit(4096);

      assertThatThrownBy(() -> add(world, cache, SMALL, 100))
          .isInstanceOf(MemoryLimitException.class);

      assertThat(cache.bytes()).isEqualTo(1024);
      assertThat(add(world, cache, SMALL, 1)).isCloseTo(3, within(1e-4));
    }
  }

  @Test
  void ranksThatDisagreeOnTheLengthAllFail() {
    assertThatThrownBy(
            () ->
                Ranks.run(
                    2,
                    world -> {
                      try (var cache = KvCache.open(world, SMALL, CAUSAL)) {
                        add(world, cache, SMALL, 4);
                        cache.truncate(3L + world.rank());
                        add(world, cache, SMALL, 1);
                      }
                    }))
        .isInstanceOf(RankFailedException.class)
        .hasMessageContainingAll("after 3", "after 4");
  }

  static Stream<Arguments> optionsOfOneLength() {
    Tensor ones = Tensor.wrap(MemorySegment.ofArray(new int[] {1, 1}), DType.I32, 1, 2);
    Tensor zeros = Tensor.wrap(new float[1], 1, 1, 1, 1);
    Tensor shown = Tensor.wrap(MemorySegment.ofArray(new byte[] {1}), DType.BOOL, 1, 1, 1);
    String onLeft = "Padding.leading";
    String ordinary = "an ordinary attention call";
    return Stream.of(
        arguments(CAUSAL.withPadding(Padding.left(1)), "no padding that", onLeft),
        arguments(CAUSAL.withPadding(Padding.none(), Padding.right(1)), "no padding that", onLeft),
        arguments(
            CAUSAL.withPadding(Padding.leading(1), Padding.leading(1)), "no padding that", onLeft),
        arguments(CAUSAL.withKeyMask(ones), "no key mask", onLeft),
        arguments(
            CAUSAL.withDocuments(new long[] {0, 1}, new long[] {0, 2}),
            "no documents",
            "a cache for each"),
        arguments(CAUSAL.withKeyRanges(KeyRanges.chunks(4)), "no key ranges", ordinary),
        arguments(CAUSAL.withBlockMask(shown, 64), "no block mask", ordinary),
        arguments(CAUSAL.withMask(shown), "no dense mask", ordinary),
        arguments(CAUSAL.withBias(zeros), "no bias", ordinary),
        arguments(CAUSAL.withTrainableBias(zeros), "no bias", ordinary),
        arguments(
            CAUSAL.withPadding(Padding.leading(1, 2)), "has 2 rows", "one for each batch row"));
  }

  @ParameterizedTest
  @MethodSource("optionsOfOneLength")
  void everyEntryPointRefusesAMaskThatItCannotApply(
      AttentionOptions options, String rule, String wayOut) {
    try (var world = Communicator.alone(Device.cpu());
        var arena = TensorArena.on(Device.cpu())) {
      Tensor k = arena.allocate(F32, 1, 2, 1, 16);
      Tensor q = k.slice(1, 0, 1);
      var into = AttentionOutput.of(arena.allocate(F32, q.shape()), arena.allocate(F32, 1, 1, 1));
      KvPages pages = KvPages.of(k, k, 2);

      for (ThrowingCallable call :
          List.<ThrowingCallable>of(
              () -> KvCache.open(world, SMALL, options),
              () -> pages.attend(q, options, into),
              () -> pages.attend(world, q, TokenLayout.contiguous(1, 1), options, into))) {
        assertThatIllegalArgumentException()
            .isThrownBy(call)
            .withMessageContainingAll(rule, wayOut);
      }
    }
  }

  @Test
  void valuesInTheKeysAreNeitherStoredNorSent() {
    var storage = FOUR_TOKEN_PAGES.withValuesInKeys();
    Ranks.run(
        2,
        world -> {
          try (var cache = KvCache.open(world, SMALL, CAUSAL, storage)) {
            add(world, cache, SMALL, 12);
            long before = world.meter().bytesSent();
            double mean = add(world, cache, SMALL, 1);

            assertThat(world.rank() == 0 ? mean : 6).isCloseTo(6, within(1e-4));
            assertThat(world.device().memory().liveBytes()).isEqualTo(2 * 4 * 64);
            // Rank 0 sends q and k, and rank 1 returns an output.
            assertThat(world.meter().bytesSent() - before).isEqualTo(world.rank() == 0 ? 128 : 64);
          }
        });
  }

  @Test
  void refusesValuesThatAreNotInTheKeys() {
    var storage = KvCacheOptions.defaults().withValuesInKeys();
    try (var world = Communicator.alone(Device.cpu());
        var arena = TensorArena.on(Device.cpu());
        var cache = KvCache.open(world, SMALL, CAUSAL, storage)) {
      Tensor k = arena.allocate(F32, 1, 1, 1, 16).fill(1);
      assertThatIllegalArgumentException()
          .isThrownBy(
              () -> cache.attend(k, k, arena.copyOf(k), TokenLayout.contiguous(1, 1), arena))
          .withMessageContaining("Pass k.slice(3, 0, 16)");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> KvCache.open(world, SMALL.withValueDim(32), CAUSAL, storage))
          .withMessageContainingAll("32 channels", "keys' 16");
    }
  }

  @Test
  void refusesWhatItCannotCache() {
    try (var world = Communicator.alone(Device.cpu());
        var arena = TensorArena.on(Device.cpu())) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> KvCache.open(world, SMALL, CAUSAL.withDropout(0.1, 0)))
          .withMessageContainingAll("dropout 0.1", "Leave it out");
      KvCache cache = KvCache.open(world, SMALL, CAUSAL);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> add(world, cache, AttentionShape.of(BF16, 1, 1, 16), 1))
          .withMessageContainingAll("tensors are bf16", "opened for f32");
      Tensor two = arena.allocate(F32, 1, 2, 1, 16);
      Tensor one = two.slice(1, 0, 1);
      assertThatIllegalArgumentException()
          .isThrownBy(
              () ->
                  cache.attend(two, one, one, TokenLayout.contiguous(2, 1).withKeyLength(1), arena))
          .withMessageContaining("2 queries and 1 new keys");
      cache.close();
      assertThatIllegalStateException().isThrownBy(() -> add(world, cache, SMALL, 1));

      assertThatIllegalArgumentException()
          .isThrownBy(() -> KvPages.of(two, two, 3))
          .withMessageContainingAll("length is 3", "hold 2");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> KvPages.of(List.of(two, two), List.of(two, two), new long[] {0, 1}, 3))
          .withMessageContaining("Page 1 starts at 1");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> KvPages.of(List.of(two, two), List.of(two, one), 3))
          .withMessageContaining("Page 1 is");
      Tensor later = arena.allocate(F32, 1, 1, 1, 16);
      var intoPage = AttentionOutput.of(later, arena.allocate(F32, 1, 1, 1));
      assertThatIllegalArgumentException()
          .isThrownBy(
              () ->
                  KvPages.of(List.of(two, later), List.of(two, later), 3)
                      .attend(one, CAUSAL, intoPage))
          .withMessageContaining("the page at position 2");
    }
  }
}
