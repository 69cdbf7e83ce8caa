package io.github.ulysses4j.collectives;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** The part of {@link CommunicatorContract} about sharing small values from the host. */
@Timeout(60)
abstract class HostValueCases {
  /** Empty, short, on both sides of what one call holds, and more than a GPU uploads at once. */
  private static final int[] LENGTHS = {0, 1, 252, 253, 70_000};

  private final Worlds worlds;

  HostValueCases(Worlds worlds) {
    this.worlds = worlds;
  }

  @OnEachWorldSize
  void arraysOfAnyLengthsReachEveryRank(int ranks) {
    worlds.run(
        ranks,
        (world, _) -> {
          for (int i = 0; i < LENGTHS.length; i++) {
            int lap = i;
            byte[][] expected = new byte[ranks][];
            Arrays.setAll(expected, rank -> bytes(rank, LENGTHS[rank % 2 == 0 ? lap : lap / 2]));
            byte[] mine = expected[world.rank()].clone();
            byte[][] all = world.allGatherBytes(mine);
            assertThat(all).isDeepEqualTo(expected);
            assertThat(all[world.rank()]).isNotSameAs(mine);
            assertThat(world.broadcastBytes(mine, lap % ranks)).isEqualTo(expected[lap % ranks]);
          }
        });
  }

  @Test
  void numbersKeepTheirBits() {
    worlds.run(
        2,
        (world, _) -> {
          long[][] longs = {{}, {Long.MIN_VALUE, (1L << 53) + 1}};
          double[][] doubles = {{-0.0, Double.MIN_VALUE, Math.PI}, {Double.NaN}};
          assertThat(world.allGatherLongs(longs[world.rank()])).isEqualTo(longs);
          assertThat(world.allGatherDoubles(doubles[world.rank()])).isEqualTo(doubles);
        });
  }

  @Test
  void aShortArrayTakesOneCallAndNoneIsMeteredAsPayload() {
    worlds.run(
        2,
        (world, _) -> {
          var _ = world.broadcastBytes(new byte[252], 1);
          Meter first = world.meter();
          var _ = world.allGatherBytes(new byte[5000]);
          assertThat(first.calls()).isEqualTo(1);
          assertThat(world.meter().since(first).calls()).isEqualTo(2);
          assertThat(world.meter().since(first).auxiliaryBytesSent()).isGreaterThan(5000);
          assertThat(world.meter().bytesSent()).isZero();
        });
  }

  @Test
  @SuppressWarnings("NullAway") // the null is the bad argument
  void aBadArgumentFailsTheWorld() {
    List<Consumer<Communicator>> badCalls =
        List.of(
            world -> world.allGatherBytes(null),
            world -> world.allGatherLongs((long[]) null),
            world -> world.allGatherDoubles((double[]) null),
            world -> world.broadcastBytes(new byte[1], 1));
    for (Consumer<Communicator> call : badCalls) {
      worlds.run(
          1,
          (world, _) -> {
            Throwable refusal = catchThrowable(() -> call.accept(world));
            assertThat(refusal)
                .isInstanceOfAny(NullPointerException.class, IllegalArgumentException.class);
            assertThat(Fixtures.failureOf(world::checkHealthy)).cause().isSameAs(refusal);
          });
    }
  }

  @Test
  void aRankThatFailsGivesItsPeerNoValues() {
    worlds.runWithoutARank(
        2,
        (world, _) -> {
          if (world.rank() == 1) {
            world.abort(new IllegalStateException("disk full"));
          } else {
            assertThat(Fixtures.failureOf(() -> world.allGatherLongs(7)).rank())
                .isIn(worlds.meetOnHost() ? List.of(1) : List.of(1, -1));
          }
        });
  }

  private static byte[] bytes(int seed, int length) {
    byte[] bytes = new byte[length];
    new Random(seed).nextBytes(bytes);
    return bytes;
  }
}
