package io.github.ulysses4j.collectives;

import static io.github.ulysses4j.collectives.Fixtures.perRank;
import static io.github.ulysses4j.collectives.Fixtures.strided;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Random;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The part of {@link CommunicatorContract} about sums. */
@Timeout(60)
abstract class ReductionCases {
  private final Worlds worlds;

  ReductionCases(Worlds worlds) {
    this.worlds = worlds;
  }

  @OnEachWorldSize
  void allReduceAddsInRankOrderWhateverTheStrides(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          for (int rows : new int[] {0, 1, 13}) {
            Tensor values =
                world.rank() % 2 == 0
                    ? strided(arena, rows, 3)
                    : arena.allocate(DType.F32, rows, 3);
            values.copyFrom(Tensor.wrap(terms(world.rank(), rows * 3), rows, 3));
            world.allReduce(values).await();
            assertThat(values.toFloatArray()).isEqualTo(sumInRankOrder(ranks, rows * 3));
          }
        });
  }

  @OnEachWorldSize
  void reduceScatterAddsUnevenPartsInRankOrder(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          // Rank r gets r rows of two elements, so rank 0 gets none.
          var send =
              perRank(
                  world,
                  to ->
                      strided(arena, to, 2)
                          .copyFrom(Tensor.wrap(terms(world.rank(), 2 * to), to, 2)));
          Tensor receive = strided(arena, world.rank(), 2);
          world.reduceScatter(send, receive).await();
          assertThat(receive.toFloatArray()).isEqualTo(sumInRankOrder(ranks, 2 * world.rank()));
        });
  }

  @OnEachWorldSize
  void reduceScatterWorksInPlace(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          var send = perRank(world, to -> vector(arena, 5).fill((world.rank() + 1) * (to + 1)));
          Tensor mine = send.get(world.rank());
          world.reduceScatter(send, mine).await();
          int sumOfFactors = ranks * (ranks + 1) / 2;
          assertThat(mine.toFloatArray()).containsOnly(sumOfFactors * (world.rank() + 1));
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"BF16", "F16"})
  void sixteenBitFloatsAreRoundedOnce(DType dtype) {
    // Adding 1 to this is a tie that rounds back to it, so rounding each step would lose every 1.
    int large = dtype == DType.BF16 ? 256 : 2048;
    worlds.run(
        5,
        (world, arena) -> {
          Tensor values = arena.allocate(dtype, 7).fill(world.rank() == 0 ? large : 1);
          world.allReduce(values).await();
          assertThat(values.toFloatArray()).containsOnly(large + 4);
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"I32", "I64", "F64"})
  void wideScalarsKeepMoreDigitsThanF32Has(DType dtype) {
    worlds.run(
        3,
        (world, arena) -> {
          Tensor scalar = arena.allocate(dtype).fill(100_000_001 + world.rank());
          world.allReduce(scalar).await();
          Tensor onHost = Tensor.wrap(MemorySegment.ofArray(new long[1]), dtype);
          assertThat(onHost.copyFrom(scalar).get()).isEqualTo(300_000_006);
        });
  }

  /**
   * Returns terms whose magnitudes differ so much that another order of addition gives other bits.
   */
  private static float[] terms(int rank, int count) {
    var random = new Random(rank);
    float[] terms = new float[count];
    for (int i = 0; i < count; i++) {
      terms[i] = Math.scalb((float) random.nextGaussian(), random.nextInt(12));
    }
    return terms;
  }

  private static float[] sumInRankOrder(int ranks, int count) {
    float[] sum = terms(0, count);
    for (int rank = 1; rank < ranks; rank++) {
      float[] terms = terms(rank, count);
      for (int i = 0; i < count; i++) {
        sum[i] += terms[i];
      }
    }
    return sum;
  }
}
