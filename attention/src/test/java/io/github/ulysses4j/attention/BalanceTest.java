package io.github.ulysses4j.attention;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.DistFlashSchedule.Job;
import io.github.ulysses4j.attention.cpu.WarmKernels;
import io.github.ulysses4j.attention.internal.Band;
import io.github.ulysses4j.collectives.Ranks;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** How the work of one causal document falls on the ranks. */
class BalanceTest {
  private static final int LENGTH = 16 << 10;
  private static final Inputs DOCUMENT =
      new Inputs(new AttentionCase(LENGTH).heads(2, 2).dims(1, 1).causal());

  @ParameterizedTest
  @CsvSource({"RING, 3", "RING, 8", "USP, 8", "ALLGATHER, 4"})
  void theBusiestZigzagRankVisitsLittleMoreThanTheMean(Strategy strategy, int ranks) {
    assertThat(imbalance(strategy, TokenLayout.zigzag(LENGTH, ranks))).isBetween(1.0, 1.1);
  }

  @Test
  void aContiguousRingIsUnevenAndDistflashMendsThat() {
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

  @Test
  void distflashEndsAfterHalfTheRoundsAndComputesEachBlockOnce() {
    var reach = new Reach(Band.of(AttentionOptions.causal(), LENGTH, LENGTH), null);
    for (int ranks = 2; ranks <= 33; ranks++) {
      var tokens = Tokens.of(TokenLayout.contiguous(LENGTH, ranks), 0, ranks);
      var schedule = new DistFlashSchedule(new Team(0, 1, ranks, 0, tokens, tokens), reach);
      var blocks = new ArrayList<List<Integer>>();
      int rounds = 1;
      for (int round = 1; round < ranks; round++) {
        for (int rank = 0; rank < ranks; rank++) {
          Job job = schedule.job(rank, round);
          int partner = Math.floorMod(rank - round, ranks);
          if (job != Job.IDLE) {
            blocks.add(job == Job.OWN ? List.of(rank, partner) : List.of(partner, rank));
            rounds = round + 1;
          }
        }
      }
      assertThat(rounds).as("%d ranks", ranks).isEqualTo(ranks / 2 + 1);
      assertThat(blocks)
          .doesNotHaveDuplicates()
          .hasSize(IntStream.range(0, ranks).sum())
          .allMatch(block -> block.get(0) > block.get(1));
    }
  }

  /** Returns the busiest rank's visited scores over the mean. The kernel counts whole tiles. */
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
                      RankSetup.of(world, attention, layout, DOCUMENT, Placement.CONTIGUOUS)) {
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
