package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind;
import io.github.ulysses4j.attention.testing.CaseMasks.PadKind;
import io.github.ulysses4j.attention.testing.CaseMasks.RangeKind;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.EnumSource;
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
        Arguments.of(base.get().blocks(256, false).causal(), 1),
        Arguments.of(base.get().with(new CaseMasks().padding(PadKind.LEFT, 701)), 0),
        Arguments.of(base.get().with(new CaseMasks().keyMask(KeyMaskKind.EDGES)), 0),
        Arguments.of(base.get().with(ranges(RangeKind.PREFIX_LM, 500)), 1),
        Arguments.of(base.get().with(ranges(RangeKind.CHUNKS, 256)), 0),
        Arguments.of(base.get().causal().with(ranges(RangeKind.FIRST_AND_WINDOW, 4, 300)), 4));
  }

  private static CaseMasks ranges(RangeKind kind, long... arguments) {
    return new CaseMasks().ranges(kind, arguments);
  }

  @ParameterizedTest
  @MethodSource("masks")
  void bothPassesVisitOnlyVisiblePairsAndTheEdgesOfAMask(AttentionCase c, int edges) {
    var inputs = new CaseInputs(c);
    long visible = inputs.countVisiblePairs();
    long onEdges = (long) edges * LENGTH * PANEL / 2;
    assertThat(visitedByBothPasses(inputs))
        .as("%s", c)
        .isBetween(2 * visible, 2 * (visible + onEdges));
  }

  @ParameterizedTest
  @EnumSource(names = {"BOOL", "F32", "BF16"})
  void aDenseMaskSkipsItsEmptyTiles(DType dtype) {
    int length = 512;
    var inputs =
        new CaseInputs(
            new AttentionCase(length).heads(1, 1).with(new CaseMasks().mask(dtype, "qk")));
    for (int i = 0; i < length * length; i++) {
      inputs.masks.mask[i] = i / length / 64 == i % length / 64 ? 0 : Float.NEGATIVE_INFINITY;
    }
    assertThat(visitedByBothPasses(inputs)).isEqualTo(2L * length * 64);
  }

  @Test
  void aRunOfHiddenKeysIsSkipped() {
    var inputs =
        new CaseInputs(
            new AttentionCase(LENGTH).heads(1, 1).with(new CaseMasks().keyMask(KeyMaskKind.HOLES)));
    Arrays.setAll(inputs.masks.keyMask, key -> key < 256 || key >= LENGTH - 128 ? 1 : 0);
    assertThat(visitedByBothPasses(inputs)).isEqualTo(2L * LENGTH * (256 + 128));
  }

  private static long visitedByBothPasses(CaseInputs inputs) {
    var visited = new AtomicLong();
    try (var arena = TensorArena.on(Device.cpu())) {
      new LocalAttentionRunner(LocalAttention.on(Device.cpu(), visited::addAndGet), arena)
          .whole(inputs);
    }
    return visited.get();
  }
}
