package io.github.ulysses4j.attention.cost;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.LayerCost;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.MemoryPool;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Compares the cost model's predictions with the bytes that real passes send and allocate. */
class CostPropertiesTest {
  /** Each node has three ranks, so that some bytes stay in a node and some cross the network. */
  private static final Hardware THREADS =
      Hardware.named("h100").with("device.gpu", 0).with("node.ranks", 3);

  static LongStream seeds() {
    // This seed has no tokens, so the gradient of the sinks is a third of its peak.
    return LongStream.concat(TestSettings.seeds(10), LongStream.of(5283546358495566702L));
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void predictsEveryRanksBytesExactlyAndThePeakWithinATenth(long seed) {
    var random = new Random(seed + 2);
    int ranks = random.nextInt(1, 9);
    for (Strategy strategy : Strategy.values()) {
      var inputs = new CaseInputs(AttentionCase.randomWithMasks(seed, 100).forStrategy(strategy));
      Scheme scheme = TestSchemes.random(strategy, random, ranks);
      boolean saved = random.nextBoolean();
      TokenLayout layout =
          random.nextBoolean()
              ? TokenLayout.zigzag(inputs.spec.queries, ranks)
              : TokenLayout.contiguous(inputs.spec.queries, ranks);
      String what = "%s, %s, saved %s; %s".formatted(scheme, layout, saved, inputs.spec);
      List<Peaks> peaks =
          Ranks.call(ranks, world -> compare(world, scheme, layout, saved, inputs, what));
      double measured = Collections.max(peaks.stream().map(Peaks::measured).toList());
      assertThat(peaks.getFirst().predicted()).as(what).isCloseTo(measured, withinPercentage(10));
    }
  }

  private record Peaks(double predicted, double measured) {}

  private static Peaks compare(
      Communicator world,
      Scheme scheme,
      TokenLayout layout,
      boolean saved,
      CaseInputs inputs,
      String what) {
    var attention = SequenceParallelAttention.of(scheme, world);
    try (var setup = RankSetup.of(world, attention, layout, inputs, StridePattern.CONTIGUOUS)) {
      var model = CostModel.of(THREADS, world.size());
      CaseTensors mine = setup.mine();
      LayerCost cost =
          (saved ? model.withSavedTensors() : model)
              .layer(scheme, inputs.spec.shape(), setup.layout(), mine.options());
      MemoryPool pool = world.device().memory();
      long options = pool.liveBytes();
      for (var input : List.of(mine.q(), mine.k(), mine.v(), mine.dout())) {
        options -= MemoryPool.blockSize(input.byteSize());
      }
      pool.resetPeak();

      Meter start = world.meter();
      Meter between;
      if (saved) {
        AttentionOutput output = setup.forwardOnly();
        between = world.meter();
        setup.backwardFrom(output);
      } else {
        try (var pass = setup.forward()) {
          between = world.meter();
          pass.backward(mine.dout());
        }
      }
      assertThat(cost.forward().bytesSent(world.rank()))
          .as("forward; %s", what)
          .isEqualTo(between.since(start).bytesSent());
      assertThat(cost.backward().bytesSent(world.rank()))
          .as("backward; %s", what)
          .isEqualTo(world.meter().since(between).bytesSent());
      return new Peaks(cost.peakBytes(), (double) (pool.peakBytes() - options));
    }
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void countsThePairsThatTheMasksLeave(long seed) {
    var spec = AttentionCase.randomWithMasks(seed, 100);
    spec.masks.mask = null; // the model does not read a dense mask
    var inputs = new CaseInputs(spec);
    Ranks.run(
        1,
        world -> {
          try (var setup = RankSetup.of(world, Strategy.ULYSSES, inputs)) {
            AttentionShape shape = inputs.spec.shape();
            AttentionOptions options = setup.mine().options();
            double pairs = shape.visiblePairs(setup.layout(), options);
            LayerCost cost =
                CostModel.of(THREADS, 1)
                    .layer(setup.attention().scheme(), shape, setup.layout(), options);
            assertThat(cost.forward().flops())
                .as("%s", inputs.spec)
                .isCloseTo(2 * pairs * (shape.dim() + shape.valueDim()), within(1e-3));
          }
        });
  }
}
