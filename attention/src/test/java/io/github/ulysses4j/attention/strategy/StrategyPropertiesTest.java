package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.cpu.WarmKernels;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.NaiveAttention;
import io.github.ulysses4j.attention.testing.ParallelRun;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.memory.Device;
import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.Random;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Compares the strategies with float64 on random cases, on the CPU. */
class StrategyPropertiesTest {
  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  static LongStream seeds() {
    return TestSettings.seeds(1);
  }

  static LongStream someSeeds() {
    return TestSettings.seeds(10);
  }

  static LongStream fewSeeds() {
    return TestSettings.seeds(70);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void randomCasesMatchTheReference(long seed) {
    check(AttentionCase.random(seed, 100), LocalAttention::on);
  }

  @ParameterizedTest
  @MethodSource("someSeeds")
  void aCallersOwnAttentionMatchesTheReference(long seed) {
    check(AttentionCase.random(seed, 50), _ -> new NaiveAttention());
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void randomMasksMatchTheReference(long seed) {
    check(AttentionCase.random(seed, 100).randomMasks(new Random(seed + 2)), LocalAttention::on);
  }

  @ParameterizedTest
  @MethodSource("fewSeeds")
  void longSequencesMatchTheReference(long seed) {
    var random = new Random(seed);
    var spec = new AttentionCase(random.nextInt(2101, 2300)).heads(2, 1).dims(2, 3).seed(seed);
    check(spec.randomOptions(random), LocalAttention::on);
  }

  @ParameterizedTest(name = "{0} ranks, {1} queries, {2} keys, {3}:{4} heads")
  @CsvSource({
    "8, 3, 3, 2, 1",
    "8, 33, 33, 16, 2",
    "7, 1, 50, 3, 3",
    "5, 50, 2, 6, 2",
    "3, 0, 4, 2, 2",
    "3, 4, 0, 2, 2"
  })
  void awkwardSplitsMatchTheReference(int ranks, int queries, int keys, int heads, int kvHeads) {
    var spec = new AttentionCase(queries).keys(keys).heads(heads, kvHeads).batch(2);
    var plain = new CaseInputs(spec.causal());
    var colai = new ParallelRun(Strategy.COLAI, ranks, false, StridePattern.CONTIGUOUS);
    new ExpectedResults(plain).check(colai.run(plain), colai);
    ParallelRun.checkEveryScheme(ranks, new CaseInputs(spec.alibi().sinks().dropout(0.1f)));
  }

  /**
   * Checks three random strategies. If colai is among them it runs last, because the options that
   * it refuses must be removed from the case.
   */
  private static void check(AttentionCase spec, Function<Device, LocalAttention> local) {
    var random = new Random(spec.seed + 1);
    var inputs = new CaseInputs(spec);
    var expected = new ExpectedResults(inputs);
    var strategies = new ArrayList<>(List.of(Strategy.values()));
    Collections.shuffle(strategies, random);
    for (Strategy strategy : EnumSet.copyOf(strategies.subList(0, 3))) {
      if (strategy == Strategy.COLAI && !spec.isPlain()) {
        inputs = new CaseInputs(spec.forStrategy(strategy));
        expected = new ExpectedResults(inputs);
      }
      var parallel = ParallelRun.random(strategy, random, 8);
      expected.check(parallel.run(inputs, local), parallel);
    }
  }
}
