package io.github.ulysses4j.attention.strategy;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.attention.mask.VisibleRange;
import io.github.ulysses4j.attention.strategy.DistFlashSchedule.Job;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class DistFlashScheduleTest {
  private static final int LENGTH = 16 << 10;

  @Test
  void endsAfterHalfTheRoundsAndComputesEachBlockOnce() {
    var visible = new VisibleRange(SequenceMask.of(AttentionOptions.causal(), LENGTH, LENGTH));
    for (int ranks = 2; ranks <= 33; ranks++) {
      var group = RankGroup.allRanks(TokenLayout.contiguous(LENGTH, ranks), 0);
      var schedule = new DistFlashSchedule(group, visible);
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
}
