package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.ParallelRun;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Device;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

class StrategySettingsTest {
  @ParameterizedTest
  @CsvSource({"8, 8, 1", "8, 2, 4", "6, 4, 3", "3, 1, 3"})
  void uspChoosesTheLargestGroupsThatShareNoKvHead(int ranks, int kvHeads, int ring) {
    var shape = AttentionShape.of(F32, 1, 24, 8).withKvHeads(kvHeads);
    assertThat(
            Ranks.call(ranks, w -> SequenceParallelAttention.of(Strategy.USP, w).ringSize(shape)))
        .containsOnly(ring);
  }

  @Test
  void refusesSettingsThatDoNotFitTheRanksOrTheStrategy() {
    Ranks.run(
        4,
        world -> {
          for (int ring : new int[] {-2, 0, 3, 8}) {
            assertThatIllegalArgumentException()
                .isThrownBy(() -> SequenceParallelAttention.usp(world, ring))
                .withMessageContainingAll("ring size is " + ring, "divisor of the 4 ranks");
          }
          assertThatIllegalArgumentException()
              .isThrownBy(() -> Scheme.of(Strategy.RING).withRingSize(2))
              .withMessageContainingAll("ring has no such setting", "use usp");
          assertThatIllegalArgumentException()
              .isThrownBy(() -> Scheme.of(Strategy.RING).withHeadGroups(2))
              .withMessageContainingAll("ring has no such setting", "ulysses or allgather");
          assertThatIllegalArgumentException()
              .isThrownBy(() -> Scheme.of(Strategy.ULYSSES).withHeadGroups(0))
              .withMessageContaining("0 head groups");
        });
  }

  /**
   * With few KV heads, several pipeline stages share one KV head, and an uneven split leaves some
   * stages idle.
   */
  @ParameterizedTest(name = "{0} ranks, {1}:{2} heads, {3} groups")
  @CsvSource({
    "2, 16, 2, 4",
    "2, 16, 1, 8",
    "2, 28, 7, 5",
    "3, 14, 2, 4",
    "2, 12, 4, 5",
    "4, 9, 3, 1000"
  })
  void aPipelineWithGqaMatchesTheReference(int ranks, int heads, int kvHeads, int groups) {
    var inputs = new CaseInputs(AttentionCase.withEveryOption(21).heads(heads, kvHeads));
    var parallel =
        new ParallelRun(
            TestSchemes.of(Strategy.ULYSSES, 0, groups), ranks, false, StridePattern.PADDED);
    new ExpectedResults(inputs).check(parallel.run(inputs), parallel);
  }

  static Stream<AttentionCase> casesWithAnOption() {
    return Stream.of(
        new AttentionCase(8).window(2, -1),
        new AttentionCase(8).window(-1, 2),
        new AttentionCase(8).softcap(5),
        new AttentionCase(8).documents(new long[] {0, 3, 8}),
        new AttentionCase(8).blocks(4, false),
        new AttentionCase(8).alibi(),
        new AttentionCase(8).sinks(),
        new AttentionCase(8).dropout(0.1f));
  }

  @ParameterizedTest
  @MethodSource("casesWithAnOption")
  void colaiRefusesEveryOptionThatItWouldIgnore(AttentionCase spec) {
    try (var world = Communicator.alone(Device.cpu());
        var setup = RankSetup.of(world, Strategy.COLAI, new CaseInputs(spec))) {
      assertThatIllegalArgumentException()
          .isThrownBy(setup::forwardOnly)
          .withMessageContainingAll(setup.mine().options().toString(), "only the causal mask");
    }
  }
}
