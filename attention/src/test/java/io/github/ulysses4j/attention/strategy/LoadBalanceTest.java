package io.github.ulysses4j.attention.strategy;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cpu.WarmKernels;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.SpiedAttention;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.collectives.Ranks;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** How evenly the strategies spread the work of one causal document over the ranks. */
class LoadBalanceTest {
  private static final int LENGTH = 16 << 10;
  private static final CaseInputs DOCUMENT =
      new CaseInputs(new AttentionCase(LENGTH).heads(2, 2).dims(1, 1).causal());

  @ParameterizedTest
  @CsvSource({"RING, 3", "RING, 8", "USP, 8", "ALLGATHER, 4"})
  void theBusiestZigzagRankComputesAtMostATenthMoreThanTheMean(Strategy strategy, int ranks) {
    assertThat(imbalance(strategy, TokenLayout.zigzag(LENGTH, ranks))).isBetween(1.0, 1.1);
  }

  @Test
  void distflashBalancesAContiguousLayoutAndARingDoesNot() {
    var layout = TokenLayout.contiguous(LENGTH, 5);
    assertThat(imbalance(Strategy.RING, layout)).isGreaterThan(1.7);
    assertThat(imbalance(Strategy.DISTFLASH, layout)).isBetween(1.0, 1.1);
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 4, 8})
  void distflashCallsTheKernelOnceARound(int ranks) {
    List<Integer> calls =
        Ranks.call(
            ranks,
            world -> {
              var seen = new ArrayList<AttentionCall>();
              try (var setup = RankSetup.of(world, Strategy.DISTFLASH, DOCUMENT)) {
                setup
                    .withLocalAttention(new SpiedAttention(world.device(), seen::add, _ -> {}))
                    .forwardOnly();
              }
              return seen.size();
            });
    assertThat(Collections.max(calls)).isEqualTo(ranks / 2 + 1);
  }

  /**
   * Returns the scores that the busiest rank computes, divided by the ranks' mean. The kernel
   * counts whole tiles.
   */
  private static double imbalance(Strategy strategy, TokenLayout layout) {
    WarmKernels.require();
    var visits =
        Ranks.call(
                layout.ranks(),
                world -> {
                  var visited = new LongAdder();
                  var attention =
                      SequenceParallelAttention.of(strategy, world)
                          .withLocalAttention(LocalAttention.on(world.device(), visited::add));
                  try (var setup =
                      RankSetup.of(world, attention, layout, DOCUMENT, StridePattern.CONTIGUOUS)) {
                    setup.forwardOnly();
                  }
                  return visited.sum();
                })
            .stream()
            .mapToLong(Long::longValue)
            .summaryStatistics();
    return (double) visits.getMax() / visits.getAverage();
  }
}
