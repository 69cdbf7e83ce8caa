package io.github.ulysses4j.attention.cost;

import static io.github.ulysses4j.attention.AttentionOptions.causal;
import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.KeyRanges;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cpu.WarmKernels;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Compares {@code stepBytes} and {@code prepare} with the memory that real steps use. */
class StepMemoryTest {
  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  static LongStream seeds() {
    return TestSettings.seeds(10);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void preparedStepsPeakAtStepBytesWithoutSystemAllocationsOrLeaks(long seed) {
    var random = new Random(seed + 1);
    int ranks = random.nextInt(1, 7);
    for (Strategy strategy : Strategy.values()) {
      var inputs = new CaseInputs(AttentionCase.randomWithMasks(seed, 80).forStrategy(strategy));
      Scheme scheme = TestSchemes.random(strategy, random, ranks);
      String what = scheme + " on " + ranks + " ranks; " + inputs.spec;
      Ranks.run(
          ranks,
          world -> {
            MemoryPool pool = world.device().memory();
            try (var setup = RankSetup.of(world, scheme, inputs)) {
              long live = pool.liveBytes();
              long predicted =
                  setup
                      .attention()
                      .stepBytes(inputs.spec.shape(), setup.layout(), setup.mine().options());
              assertThat(prepare(setup, inputs)).as(what).isEqualTo(predicted);
              long allocations = pool.systemAllocations();
              for (int step = 0; step < 2; step++) {
                pool.resetPeak();
                setup.step();
                assertThat(pool.peakBytes() - live).as("peak; %s", what).isEqualTo(predicted);
                assertThat(pool.liveBytes()).as("live bytes; %s", what).isEqualTo(live);
              }
              setup.backwardFrom(setup.forwardOnly());
              assertThat(pool.peakBytes() - live).as("from saved; %s", what).isEqualTo(predicted);
              assertThat(pool.systemAllocations())
                  .as("allocations; %s", what)
                  .isEqualTo(allocations);
            }
          });
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"ULYSSES", "RING", "DISTFLASH"})
  void countsAndReservesWhatTheKernelBorrows(Strategy strategy) {
    var inputs = new CaseInputs(new AttentionCase(64).dtype(BF16));
    Ranks.run(
        2,
        world -> {
          MemoryPool pool = world.device().memory();
          try (var plain = RankSetup.of(world, strategy, inputs)) {
            var setup = plain.withLocalAttention(new BorrowingAttention(world.device()));
            long live = pool.liveBytes();
            long predicted = prepare(setup, inputs);
            long allocations = pool.systemAllocations();
            pool.resetPeak();
            setup.step();
            assertThat(pool.systemAllocations()).isEqualTo(allocations);
            assertThat(pool.peakBytes() - live)
                .isEqualTo(predicted)
                .isGreaterThan(prepare(plain, inputs));
          }
        });
  }

  @ParameterizedTest
  @EnumSource
  void aForwardOnlyShapeCountsNoBackwardPass(Strategy strategy) {
    var inputs = new CaseInputs(new AttentionCase(64).dtype(BF16));
    Ranks.run(
        2,
        world -> {
          MemoryPool pool = world.device().memory();
          try (var setup = RankSetup.of(world, strategy, inputs);
              var arena = TensorArena.on(world.device())) {
            var attention = setup.attention();
            var mine = setup.mine();
            long live = pool.liveBytes();
            long predicted =
                attention.prepare(
                    inputs.spec.shape().withoutBackward(), setup.layout(), mine.options());
            pool.resetPeak();
            attention.forwardOnly(
                mine.q(), mine.k(), mine.v(), setup.layout(), mine.options(), arena);
            assertThat(pool.peakBytes() - live)
                .isEqualTo(predicted)
                .isLessThan(
                    attention.stepBytes(inputs.spec.shape(), setup.layout(), mine.options()));
          }
        });
  }

  @ParameterizedTest
  @EnumSource
  void refusesAStepThatIsOneByteTooLargeAndRunsOneThatJustFits(Strategy strategy) {
    var inputs = new CaseInputs(new AttentionCase(64).dtype(BF16));
    Ranks.run(
        2,
        world -> {
          MemoryPool pool = world.device().memory();
          try (var setup = RankSetup.of(world, strategy, inputs)) {
            long needed =
                pool.liveBytes()
                    + setup
                        .attention()
                        .stepBytes(inputs.spec.shape(), setup.layout(), setup.mine().options());
            pool.setLimit(needed - 1);
            assertThatThrownBy(() -> prepare(setup, inputs))
                .isInstanceOf(MemoryLimitException.class)
                .hasMessageContainingAll("A step needs", "use more ranks");
            pool.setLimit(needed);
            prepare(setup, inputs);
            setup.step();
            assertThat(pool.peakBytes()).isEqualTo(needed);
          }
        });
  }

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.EXCLUDE, names = "COLAI")
  void countsAStepFarLargerThanTheMachineWithoutAllocating(Strategy strategy) {
    Ranks.run(
        2,
        world -> {
          var attention = SequenceParallelAttention.of(strategy, world);
          var shape = AttentionShape.of(BF16, 1, 32, 128);
          long small = attention.stepBytes(shape, attention.layout(1 << 10), causal());
          assertThat(attention.stepBytes(shape, attention.layout(1L << 34), causal()))
              .isEqualTo(small << 24);
          assertThat(world.device().memory().systemAllocations()).isZero();
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"ULYSSES", "RING"})
  void peakMemoryIsProportionalToTokensPerRank(Strategy strategy) {
    double bytesPerToken = peakPerLocalToken(strategy, 2, 512);
    for (int[] run : new int[][] {{4, 512}, {8, 512}, {4, 1024}, {4, 4096}}) {
      assertThat(peakPerLocalToken(strategy, run[0], run[1]))
          .as("%d ranks, %d tokens", run[0], run[1])
          .isCloseTo(bytesPerToken, withinPercentage(10));
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"ULYSSES", "ALLGATHER"})
  void moreHeadGroupsTakeLessMemory(Strategy strategy) {
    Ranks.run(
        2,
        world -> {
          var attention = SequenceParallelAttention.of(strategy, world);
          var layout = attention.layout(1 << 20);
          var shape = AttentionShape.of(BF16, 1, 32, 128);
          for (var step : List.of(shape, shape.withoutBackward())) {
            long whole =
                SequenceParallelAttention.of(attention.scheme().withHeadGroups(1), world)
                    .stepBytes(step, layout, causal());
            assertThat(
                    SequenceParallelAttention.of(attention.scheme().withHeadGroups(16), world)
                        .stepBytes(step, layout, causal()))
                .isLessThan(whole * 3 / 4);
          }
        });
  }

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.EXCLUDE, names = "COLAI")
  void stepBytesDoNotDependOnDocumentBoundaries(Strategy strategy) {
    Ranks.run(
        4,
        world -> {
          var attention = SequenceParallelAttention.of(strategy, world);
          var layout = attention.layout(4096);
          var shape = AttentionShape.of(BF16, 2, 4, 16).withKvHeads(2);
          assertThat(attention.stepBytes(shape, layout, causal().withDocuments(0, 4096)))
              .isEqualTo(
                  attention.stepBytes(
                      shape, layout, causal().withDocuments(0, 9, 1024, 2900, 4096)));
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"ULYSSES", "RING", "ALLGATHER"})
  void aWindowAsListedRangesTakesAtMostATenthMoreMemoryAtAMillionTokens(Strategy strategy) {
    int length = 1 << 20;
    int[] edges = new int[2 * length];
    Arrays.setAll(edges, i -> Math.max(0, i / 2 + (i % 2 == 0 ? -1023 : 1)));
    Tensor table = Tensor.wrap(MemorySegment.ofArray(edges), DType.I32, 1, length, 1, 2);
    AttentionOptions listed = AttentionOptions.full().withKeyRanges(KeyRanges.of(table));
    long tableBytes = (long) edges.length * Integer.BYTES;
    Ranks.run(
        4,
        world -> {
          var attention = SequenceParallelAttention.of(strategy, world);
          var layout = attention.layout(length);
          var shape = AttentionShape.of(BF16, 1, 4, 64);
          long window = attention.stepBytes(shape, layout, causal().withWindow(1023, 0));
          assertThat(attention.stepBytes(shape, layout, listed) + tableBytes)
              .isLessThanOrEqualTo(window + window / 10);
        });
  }

  private static double peakPerLocalToken(Strategy strategy, int ranks, int length) {
    var inputs = new CaseInputs(new AttentionCase(length).heads(8, 8).causal().window(32, -1));
    List<Long> peaks =
        Ranks.call(
            ranks,
            world -> {
              try (var setup = RankSetup.of(world, strategy, inputs)) {
                setup.step();
                return world.device().memory().peakBytes();
              }
            });
    return (double) Collections.max(peaks) * ranks / length;
  }

  private static long prepare(RankSetup setup, CaseInputs inputs) {
    return setup.attention().prepare(inputs.spec.shape(), setup.layout(), setup.mine().options());
  }

  /** The library's kernel, which also takes blocks from the pool in each call. */
  private record BorrowingAttention(Device device) implements LocalAttention {
    private static final long[] BLOCKS = {700, 700, 90_000};

    @Override
    public long[] scratchBlocks(AttentionShape s, TokenLayout l, AttentionOptions o) {
      return BLOCKS.clone();
    }

    @Override
    public void forward(AttentionCall call, AttentionOutput into) {
      borrow().forward(call, into);
    }

    @Override
    public void backward(
        AttentionCall call, Tensor dout, Tensor lse, Tensor delta, Gradients into, boolean add) {
      borrow().backward(call, dout, lse, delta, into, add);
    }

    private LocalAttention borrow() {
      try (var arena = TensorArena.on(device)) {
        LongStream.of(BLOCKS).forEach(bytes -> arena.allocate(DType.U8, bytes));
      }
      return LocalAttention.on(device);
    }
  }
}
