package io.github.ulysses4j.attention.strategy;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.cpu.WarmKernels;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.ParallelRun;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.ReferenceAttention;
import io.github.ulysses4j.attention.testing.SpiedAttention;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Bugs that other sequence-parallel libraries have had. Each test covers the whole class of the
 * bug.
 */
class StrategyPitfallsTest {
  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 4, 8})
  void neitherCorruptsNorPadsLengthsThatRanksDoNotDivide(int ranks) {
    for (int length = 1; length <= 2 * ranks + 3; length += ranks > 4 ? 3 : 1) {
      checkRamp(
          ranks, ramp(length), IntStream.range(0, length).mapToDouble(i -> i / 2.0).toArray());
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 8})
  void keepsDocumentsApartWhereverTheyEnd(int ranks) {
    for (int end = 0; end <= 8; end++) {
      int boundary = end;
      checkRamp(
          ranks,
          ramp(8).documents(new long[] {0, boundary, 8}),
          IntStream.range(0, 8)
              .mapToDouble(i -> (i < boundary ? i : i + boundary) / 2.0)
              .toArray());
    }
  }

  @ParameterizedTest
  @CsvSource({"6, 3, 2", "28, 7, 2", "4, 1, 4", "12, 4, 5", "6, 2, 8"})
  void keepsQueryHeadsWithTheirKvHeadAndSumsItsCopies(int heads, int kvHeads, int ranks) {
    var inputs = new CaseInputs(new AttentionCase(9).heads(heads, kvHeads).dims(4, 1));
    ParallelRun.checkEveryScheme(ranks, inputs);
    for (int i = 0; i < inputs.v.length; i++) {
      inputs.v[i] = (float) (i % kvHeads);
    }
    double[] kvHeadOf =
        IntStream.range(0, 9 * heads)
            .map(i -> i % heads * kvHeads / heads)
            .asDoubleStream()
            .toArray();
    checkOutput(ranks, inputs, kvHeadOf);
  }

  @Test
  void splitsTheHeadsAgainForEachLayer() {
    List<List<Long>> headsByRank =
        Ranks.call(
            4,
            world -> {
              var seen = new ArrayList<Long>();
              var spy =
                  new SpiedAttention(world.device(), call -> seen.add(call.q().size(2)), _ -> {});
              var attention = SequenceParallelAttention.ulysses(world).withLocalAttention(spy);
              for (int heads : new int[] {3, 12, 6}) {
                var inputs = new CaseInputs(new AttentionCase(8).heads(heads, heads));
                try (var setup =
                    RankSetup.of(
                        world, attention, attention.layout(8), inputs, StridePattern.CONTIGUOUS)) {
                  setup.forwardOnly();
                }
              }
              return seen;
            });
    assertThat(headsByRank)
        .containsExactly(
            List.of(1L, 3L, 2L), List.of(1L, 3L, 2L), List.of(1L, 3L, 1L), List.of(3L, 1L));
  }

  @Test
  void errorDoesNotGrowWithTheRanks() {
    checkSixteenRanksAgainstOne(
        DType.BF16, Strategy.RING, Strategy.DISTFLASH, Strategy.ALLGATHER, Strategy.COLAI);
    checkSixteenRanksAgainstOne(DType.F16, Strategy.RING);
  }

  private static void checkSixteenRanksAgainstOne(DType dtype, Strategy... strategies) {
    var inputs = new CaseInputs(new AttentionCase(1024).heads(1, 1).dims(64, 64).dtype(dtype));
    CaseResults exact = ReferenceAttention.exact(inputs);
    CaseResults one = new ParallelRun(Strategy.RING, 1, true, StridePattern.CONTIGUOUS).run(inputs);
    for (Strategy strategy : strategies) {
      CaseResults many = new ParallelRun(strategy, 16, true, StridePattern.CONTIGUOUS).run(inputs);
      for (String name : List.of("out", "dq", "dk", "dv")) {
        int i = CaseResults.NAMES.indexOf(name);
        assertThat(distance(many.all().get(i), exact.all().get(i)))
            .as("%s of %s; %s", name, strategy, inputs.spec)
            .isLessThanOrEqualTo(1.2 * distance(one.all().get(i), exact.all().get(i)));
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"3, 1, 2", "3, 1, 4", "1, 1, 4", "9, 2, 8"})
  void ranksWhoseQueriesSeeNoKeyProduceNoNan(int queries, int keys, int ranks) {
    ParallelRun.checkEveryScheme(
        ranks, new CaseInputs(new AttentionCase(queries).keys(keys).causal()));
  }

  @Test
  void anEmptyResultIsNeutralInAMerge() {
    float none = Float.NEGATIVE_INFINITY;
    var merged =
        AttentionOutput.of(
            Tensor.wrap(new float[] {0, 0, 7}, 1, 3, 1, 1),
            Tensor.wrap(new float[] {none, none, -300}, 1, 1, 3));
    merged.merge(
        AttentionOutput.of(
            Tensor.wrap(new float[] {0, 5, 0}, 1, 3, 1, 1),
            Tensor.wrap(new float[] {none, 300, none}, 1, 1, 3)));
    assertThat(merged.out().toFloatArray()).containsExactly(0, 5, 7);
    assertThat(merged.lse().toFloatArray()).containsExactly(none, 300, -300);
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 6})
  void gradientsAreRightOnEveryRank(int ranks) {
    ParallelRun.checkEveryScheme(ranks, new CaseInputs(new AttentionCase(6).heads(3, 3)));
    ParallelRun.checkEveryScheme(ranks, new CaseInputs(AttentionCase.withEveryOption(40)));
  }

  private static AttentionCase ramp(int length) {
    return new AttentionCase(length).heads(1, 1).dims(1, 1).causal();
  }

  private static void checkRamp(int ranks, AttentionCase spec, double[] means) {
    checkOutput(ranks, CaseInputs.ramp(spec), means);
  }

  private static void checkOutput(int ranks, CaseInputs inputs, double[] expected) {
    ParallelRun.runEveryScheme(ranks, inputs)
        .forEach(
            (parallel, results) ->
                assertThat(results.out)
                    .as("%s; %s", parallel, inputs.spec)
                    .containsExactly(expected, within(1e-5)));
  }

  private static double distance(double[] a, double[] b) {
    return Math.sqrt(IntStream.range(0, a.length).mapToDouble(i -> Math.pow(a[i] - b[i], 2)).sum());
  }
}
