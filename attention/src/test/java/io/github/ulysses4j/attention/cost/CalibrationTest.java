package io.github.ulysses4j.attention.cost;

import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.LayerCost;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import java.util.List;
import org.junit.jupiter.api.Test;

/**
 * What calibration guarantees on a machine of any speed. A small memory limit keeps the probes
 * short.
 */
class CalibrationTest {
  private static final AttentionShape SHAPE = AttentionShape.of(F32, 1, 6, 8);
  private static final long LIMIT = 1 << 20;

  private static void limit(Communicator world, long bytes) {
    world.device().memory().setLimit(bytes);
  }

  @Test
  void ranksOnUnevenNodesAgreeOnTheFiguresAndLeaveNothingBehind() {
    List<Hardware> figures =
        Ranks.call(
            3,
            world -> {
              limit(world, LIMIT * (1 + world.rank()));
              Hardware hardware = Hardware.measure(world, SHAPE, world.rank() < 2 ? 2 : 1);
              assertThat(world.device().memory().liveBytes()).isZero();
              assertThat(world.meter().bytesSent()).as("payload").isLessThan(100_000);
              return hardware;
            });
    Hardware hardware = figures.getFirst();
    assertThat(figures).containsOnly(hardware);
    assertThat(hardware.get("node.ranks")).isEqualTo(2);
    assertThat(hardware.get("network.bandwidth")).isPositive();
    assertThat(CostModel.of(hardware, 3).memoryBytes()).isBetween(0.99 * LIMIT, 1.01 * LIMIT);
  }

  @Test
  void autoGivesEveryRankASchemeThatFits() {
    long length = 1024;
    AttentionOptions options = AttentionOptions.causal();
    List<LayerCost> costs =
        CostModel.of(Hardware.named("h100").with("device.gpu", 0), 2)
            .ranking(SHAPE, length, length, options);
    double least = costs.stream().mapToDouble(LayerCost::peakBytes).min().orElseThrow();
    List<Scheme> fitting =
        costs.stream()
            .filter(spec -> spec.peakBytes() <= 1.02 * least)
            .map(LayerCost::scheme)
            .toList();
    assertThat(fitting).hasSizeLessThan(costs.size() / 2);

    List<Scheme> chosen =
        Ranks.call(
            2,
            world -> {
              limit(world, (long) (1.01 * least));
              return SequenceParallelAttention.auto(world, SHAPE, length, options).scheme();
            });
    assertThat(chosen).containsOnly(chosen.getFirst()).isSubsetOf(fitting);
  }
}
