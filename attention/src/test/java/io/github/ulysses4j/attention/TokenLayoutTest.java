package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TokenLayoutTest {
  @Test
  void contiguousGivesTheLongerChunksToTheFirstRanks() {
    assertThat(positions(TokenLayout.contiguous(7, 3)))
        .containsExactly(List.of(0L, 1L, 2L), List.of(3L, 4L), List.of(5L, 6L));
  }

  @Test
  void zigzagPairsEarlyChunksWithLateOnes() {
    assertThat(positions(TokenLayout.zigzag(7, 2)))
        .containsExactly(List.of(0L, 1L, 6L), List.of(2L, 3L, 4L, 5L));
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 5, 8})
  void everyPositionIsOnOneRankAndShardsFollowThem(int ranks) {
    for (int length = 0; length < 35; length++) {
      for (var layout :
          List.of(TokenLayout.contiguous(length, ranks), TokenLayout.zigzag(length, ranks))) {
        List<List<Long>> positions = positions(layout);
        List<Long> all = LongStream.range(0, length).boxed().toList();
        assertThat(positions.stream().flatMap(List::stream).sorted().toList())
            .as("%s", layout)
            .isEqualTo(all);
        try (var arena = TensorArena.on(Device.cpu())) {
          Tensor whole = arena.allocate(F32, length);
          all.forEach(i -> whole.set(new long[] {i}, i.doubleValue()));
          Tensor rebuilt = arena.allocate(F32, length).fill(-1);
          for (int rank = 0; rank < ranks; rank++) {
            Tensor shard = layout.shard(whole, 0, rank, arena);
            assertThat(CaseResults.read(shard))
                .as("%s", layout)
                .isEqualTo(positions.get(rank).stream().mapToDouble(Long::doubleValue).toArray());
            layout.unshard(shard, 0, rank, rebuilt);
          }
          assertThat(rebuilt.toFloatArray()).as("%s", layout).isEqualTo(whole.toFloatArray());
        }
      }
    }
  }

  @Test
  void unshardsFromAnyStridesIntoAnotherType() {
    checkUnshardToHost(Device.cpu());
  }

  @Test
  @NeedsGpu
  void unshardsFromAGpuToTheHost() {
    try (var gpu = CudaDevice.open(0)) {
      checkUnshardToHost(gpu);
    }
  }

  /** The tokens are axis 1 of q, k and v, and axis 2 of the lse. */
  private static void checkUnshardToHost(Device device) {
    var inputs = new CaseInputs(new AttentionCase(11).batch(2).heads(11, 1).dtype(BF16));
    Tensor whole = Tensor.wrap(inputs.q, inputs.spec.qShape());
    var layout = TokenLayout.zigzag(11, 3);
    try (var host = TensorArena.on(Device.cpu());
        var arena = TensorArena.on(device)) {
      for (StridePattern strides : StridePattern.values()) {
        for (int axis = 1; axis <= 2; axis++) {
          Tensor rebuilt = host.allocate(F32, whole.shape()).fill(Double.NaN);
          for (int rank = 0; rank < layout.ranks(); rank++) {
            Tensor shard = strides.copyOf(arena, BF16, layout.shard(whole, axis, rank, host));
            layout.unshard(shard, axis, rank, rebuilt);
          }
          assertThat(rebuilt.toFloatArray()).as("%s, axis %d", strides, axis).isEqualTo(inputs.q);
        }
      }
    }
  }

  @Test
  void zigzagBalancesCausalWork() {
    assertThat(
            positions(TokenLayout.zigzag(64, 4)).stream()
                .map(held -> held.stream().mapToLong(position -> position + 1).sum()))
        .containsOnly(64L * 65 / 2 / 4);
  }

  @Test
  void keysKeepTheKindOfLayoutAtTheirOwnLength() {
    assertThat(positions(TokenLayout.zigzag(3, 2).withKeyLength(7).keys()))
        .isEqualTo(positions(TokenLayout.zigzag(7, 2)));
  }

  @Test
  void positionsPassThirtyTwoBits() {
    assertThat(TokenLayout.zigzag(1L << 48, 8).position(0, (1L << 45) - 1))
        .isEqualTo((1L << 48) - 1);
  }

  @Test
  void eachStrategyOffersTheLayoutThatSuitsIt() {
    Ranks.run(
        2,
        world -> {
          assertThat(positions(SequenceParallelAttention.ulysses(world).layout(8)))
              .isEqualTo(positions(TokenLayout.contiguous(8, 2)));
          assertThat(positions(SequenceParallelAttention.ring(world).layout(8)))
              .isEqualTo(positions(TokenLayout.zigzag(8, 2)));
        });
  }

  @Test
  void refusesARankOrTokenThatItDoesNotHave() {
    var layout = TokenLayout.contiguous(5, 2);
    assertThatThrownBy(() -> layout.chunks(2))
        .isInstanceOf(IndexOutOfBoundsException.class)
        .hasMessageContaining("no rank 2");
    assertThatThrownBy(() -> layout.position(1, 2))
        .isInstanceOf(IndexOutOfBoundsException.class)
        .hasMessageContaining("no token 2");
  }

  private static List<List<Long>> positions(TokenLayout layout) {
    return IntStream.range(0, layout.ranks())
        .mapToObj(
            rank ->
                LongStream.range(0, layout.localLength(rank))
                    .mapToObj(i -> layout.position(rank, i))
                    .toList())
        .toList();
  }
}
