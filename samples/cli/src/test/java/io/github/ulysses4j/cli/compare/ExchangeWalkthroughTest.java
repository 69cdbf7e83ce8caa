package io.github.ulysses4j.cli.compare;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.compare.ExchangeWalkthrough.Size;
import io.github.ulysses4j.cli.compare.ExchangeWalkthrough.Stage;
import io.github.ulysses4j.cli.compare.LabelRecordingKernel.Holding;
import io.github.ulysses4j.cli.compare.TokenLabels.Label;
import io.github.ulysses4j.memory.DType;
import java.util.List;
import java.util.function.Function;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ExchangeWalkthroughTest {
  private static final Size CAUSAL = new Size(4, 16, 4, 2, true);

  @ParameterizedTest
  @CsvSource({"ULYSSES, 1", "RING, 4", "USP, 2", "ALLGATHER, 2", "DISTFLASH, 3", "MEGATRON, 1"})
  void hasARoundForEachExchangeAndReturnsEveryRowToItsSourceRank(Strategy strategy, int rounds) {
    ExchangeWalkthrough run = ExchangeWalkthrough.record(SweepVariant.of(strategy), CAUSAL);

    assertThat(held(run, Stage.FORWARD, 0)).hasSize(rounds);
    for (int rank = 0; rank < 4; rank++) {
      Holding inputs = held(run, Stage.INPUTS, rank).getFirst();
      assertThat(inputs.queries()).hasSize(4 * 4).extracting(Label::sourceRank).containsOnly(rank);
      assertThat(held(run, Stage.OUTPUT, rank).getFirst().queries()).isEqualTo(inputs.queries());
      assertThat(held(run, Stage.GRADIENTS, rank)).containsExactly(inputs);
    }
  }

  @Test
  void ulyssesGivesARankEveryTokenOfItsHeadsAndTheirKvHead() {
    Holding third =
        held(
                ExchangeWalkthrough.record(SweepVariant.of(Strategy.ULYSSES), CAUSAL),
                Stage.FORWARD,
                2)
            .getFirst();
    assertThat(third.queries()).hasSize(16).contains(new Label(0, 2, 0), new Label(15, 2, 3));
    assertThat(third.keys()).hasSize(16).extracting(Label::head).containsOnly(1);
  }

  @Test
  void theRingBringsEachRanksKeysInTurn() {
    ExchangeWalkthrough run = ExchangeWalkthrough.record(SweepVariant.of(Strategy.RING), CAUSAL);
    assertThat(sourceRanks(held(run, Stage.FORWARD, 1), Holding::keys))
        .containsExactly(List.of(1), List.of(0), List.of(3), List.of(2));
  }

  @Test
  void anEarlyRankOfDistFlashTakesALateOnesQueries() {
    ExchangeWalkthrough run =
        ExchangeWalkthrough.record(SweepVariant.of(Strategy.DISTFLASH), CAUSAL);
    assertThat(sourceRanks(held(run, Stage.FORWARD, 0), Holding::queries))
        .containsExactly(List.of(0), List.of(3), List.of());
  }

  @Test
  void withSequenceParallelismOffNothingMoves() {
    ExchangeWalkthrough run = ExchangeWalkthrough.record(SweepVariant.OFF, CAUSAL);
    assertThat(held(run, Stage.FORWARD, 3))
        .isEqualTo(held(run, Stage.INPUTS, 3))
        .singleElement()
        .satisfies(only -> assertThat(only.queries()).hasSize(16 * 4));
  }

  @Test
  void aLargeJobIsShownSmaller() {
    var shape = AttentionShape.of(DType.BF16, 1, 28, 128).withKvHeads(4);
    Size size = Size.like(shape, 12, false);
    assertThat(size).isEqualTo(new Size(8, 32, 16, 2, false));
    ExchangeWalkthrough run =
        ExchangeWalkthrough.record(SweepVariant.of(Scheme.of(Strategy.USP).withRingSize(3)), size);
    assertThat(held(run, Stage.FORWARD, 7)).as("the library's own ring").hasSize(4);
  }

  private static List<Holding> held(ExchangeWalkthrough run, Stage stage, int rank) {
    return run.steps().stream()
        .filter(step -> step.stage() == stage)
        .map(step -> step.ranks().get(rank))
        .toList();
  }

  private static List<List<Integer>> sourceRanks(
      List<Holding> rounds, Function<Holding, List<Label>> side) {
    return rounds.stream()
        .map(round -> side.apply(round).stream().map(Label::sourceRank).distinct().toList())
        .toList();
  }
}
