package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Tensor;
import java.util.stream.LongStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Each direction is checked alone, since a round trip hides mixed-up axes. */
class HeadAllToAllTest {
  @ParameterizedTest(name = "{0} ranks, {1} tokens, {2} heads, zigzag {3}")
  @CsvSource({"2, 10, 4, false", "2, 10, 4, true", "3, 11, 5, true", "4, 3, 2, false"})
  void eachDirectionMatchesTheIndexFormula(int ranks, int length, int heads, boolean zigzag) {
    var layout = zigzag ? TokenLayout.zigzag(length, ranks) : TokenLayout.contiguous(length, ranks);
    var split = new HeadSplit(heads, heads, ranks, 1);
    var allToAll = new HeadAllToAll(new GroupTokens(layout, 0, ranks, 1), split::queryHeads);
    Ranks.run(
        ranks,
        world -> {
          int rank = world.rank();
          long[] positions =
              LongStream.range(0, layout.localLength(rank))
                  .map(i -> layout.position(rank, i))
                  .toArray();
          HeadRange mine = split.queryHeads(rank);
          Tensor byTokens = coordinates(positions, 0, heads);
          Tensor byHeads =
              coordinates(LongStream.range(0, length).toArray(), mine.first(), mine.count());
          var group = RankGroup.allRanks(layout, rank);
          try (var context =
              new DevicePassContext(world, LocalAttention.on(world.device()), null)) {
            var there = new Exchange(context, group);
            Tensor gathered = allToAll.toHeads(there, byTokens, context).fill(-1);
            there.startAllToAll().await();
            assertThat(gathered.toFloatArray()).isEqualTo(byHeads.toFloatArray());
            Tensor returned = context.allocate(F32, byTokens.shape()).fill(-1);
            var back = new Exchange(context, group);
            allToAll.toTokens(back, byHeads, returned);
            back.startAllToAll().await();
            assertThat(returned.toFloatArray()).isEqualTo(byTokens.toFloatArray());
          }
        });
  }

  /** Returns three batch rows in which each element encodes its global coordinates. */
  private static Tensor coordinates(long[] positions, int firstHead, int heads) {
    float[] values = new float[3 * positions.length * heads * 2];
    int at = 0;
    for (int row = 0; row < 3; row++) {
      for (long position : positions) {
        for (int head = firstHead; head < firstHead + heads; head++) {
          for (int d = 0; d < 2; d++) {
            values[at++] = (float) (row * 10_000L + position * 100 + head * 10L + d);
          }
        }
      }
    }
    return Tensor.wrap(values, 3, positions.length, heads, 2);
  }
}
