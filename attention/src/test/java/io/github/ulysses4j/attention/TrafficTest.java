package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class TrafficTest {
  private static final int AGREEMENT = 1;
  private static final int ALL_TO_ALLS = 2;

  private record Traffic(Meter forward, Meter backward) {}

  @ParameterizedTest
  @CsvSource({"2, F32, 4, 2", "4, BF16, 8, 4", "8, F16, 8, 8", "3, F32, 12, 3"})
  void ulyssesSendsTheFormulasBytesInTwoAllToAllsAPass(
      int ranks, DType dtype, int heads, int kvHeads) {
    var c = new AttentionCase(48).batch(3).heads(heads, kvHeads).dims(8, 5).dtype(dtype).causal();
    long elements = 3L * (48 / ranks) * (heads + kvHeads) * (8 + 5) * (ranks - 1) / ranks;
    for (Traffic traffic : measure(Strategy.ULYSSES, ranks, c)) {
      for (Meter pass : List.of(traffic.forward(), traffic.backward())) {
        assertThat(pass.bytesSent()).isEqualTo(elements * dtype.byteSize());
        assertThat(pass.calls()).isEqualTo(AGREEMENT + ALL_TO_ALLS);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 8})
  void aRingPassesKeysValuesAndTheirF32GradientsToEachOtherRankOnce(int ranks) {
    var c = new AttentionCase(48).batch(3).heads(4, 2).dims(8, 5).dtype(BF16);
    long elements = 3L * (48 / ranks) * 2 * (8 + 5) * (ranks - 1);
    for (Traffic traffic : measure(Strategy.RING, ranks, c)) {
      assertThat(traffic.forward().bytesSent()).isEqualTo(elements * 2);
      assertThat(traffic.backward().bytesSent()).isEqualTo(elements * (2 + 4));
    }
  }

  private static List<Traffic> measure(Strategy strategy, int ranks, AttentionCase c) {
    var inputs = new Inputs(c);
    return Ranks.call(
        ranks,
        world -> {
          Meter start = world.meter();
          try (var setup = RankSetup.of(world, strategy, inputs);
              var pass = setup.forward()) {
            Meter between = world.meter();
            pass.backward(setup.mine().dout());
            return new Traffic(between.since(start), world.meter().since(between));
          }
        });
  }
}
