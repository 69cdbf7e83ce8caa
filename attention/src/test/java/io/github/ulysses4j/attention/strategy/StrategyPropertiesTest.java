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
  @MethodSource("fewSeeds")
  void longSequencesMatchTheReference(long seed) {
    var random = new Random(seed);
    var c = new AttentionCase(random.nextInt(2101, 2300)).heads(2, 1).dims(2, 3).seed(seed);
    check(c.randomOptions(random), LocalAttention::on);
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
    var c = new AttentionCase(queries).keys(keys).heads(heads, kvHeads).batch(2);
    var plain = new CaseInputs(c.causal());
    var colai = new ParallelRun(Strategy.COLAI, ranks, false, StridePattern.CONTIGUOUS);
    new ExpectedResults(plain).check(colai.run(plain), colai);
    ParallelRun.checkEveryWay(ranks, new CaseInputs(c.alibi().sinks().dropout(0.1f)));
  }

  /**
   * Draws three of the strategies. The last is colai, if it is drawn, since that strips the case.
   */
  private static void check(AttentionCase c, Function<Device, LocalAttention> local) {
    var random = new Random(c.seed + 1);
    var inputs = new CaseInputs(c);
    var expected = new ExpectedResults(inputs);
    var strategies = new ArrayList<>(List.of(Strategy.values()));
    Collections.shuffle(strategies, random);
    for (Strategy strategy : EnumSet.copyOf(strategies.subList(0, 3))) {
      if (strategy == Strategy.COLAI && !c.isPlain()) {
        inputs = new CaseInputs(c.forStrategy(strategy));
        expected = new ExpectedResults(inputs);
      }
      var way = ParallelRun.random(strategy, random, 8);
      expected.check(way.run(inputs, local), way);
    }
  }
}
