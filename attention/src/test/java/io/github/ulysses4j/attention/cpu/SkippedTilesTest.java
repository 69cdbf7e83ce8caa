package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

class SkippedTilesTest {
  private static final int LENGTH = 2048;

  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  /** Each mask, with the number of its diagonal edges, along which panels are partly masked. */
  static Stream<Arguments> masks() {
    Supplier<AttentionCase> base = () -> new AttentionCase(LENGTH).heads(1, 1);
    return Stream.of(
        Arguments.of(base.get(), 0),
        Arguments.of(base.get().causal(), 1),
        Arguments.of(base.get().causal().keys(500), 1),
        Arguments.of(base.get().window(100, 30), 2),
        Arguments.of(base.get().documents(new long[] {0, 3, 700, 1301, LENGTH}), 0),
        Arguments.of(base.get().blocks(128, false), 0),
        Arguments.of(base.get().blocks(256, false).causal(), 1));
  }

  @ParameterizedTest
  @MethodSource("masks")
  void bothPassesVisitOnlyVisiblePairsAndTheEdgesOfAMask(AttentionCase c, int edges) {
    var inputs = new CaseInputs(c);
    var visited = new AtomicLong();
    try (var arena = TensorArena.on(Device.cpu())) {
      new LocalAttentionRunner(LocalAttention.on(Device.cpu(), visited::addAndGet), arena)
          .whole(inputs);
    }
    long visible = inputs.countVisiblePairs();
    long onEdges = (long) edges * LENGTH * PANEL / 2;
    assertThat(visited.get()).as("%s", c).isBetween(2 * visible, 2 * (visible + onEdges));
  }
}
