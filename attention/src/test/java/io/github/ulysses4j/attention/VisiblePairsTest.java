package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import org.junit.jupiter.api.Test;

class VisiblePairsTest {
  @Test
  void equalsABruteForceCount() {
    for (long seed : TestSettings.seeds(1).toArray()) {
      var spec = AttentionCase.randomWithMasks(seed, 50);
      var inputs = new CaseInputs(spec);
      try (var arena = TensorArena.on(Device.cpu())) {
        var layout = TokenLayout.zigzag(spec.queries, 3).withKeyLength(spec.keys);
        assertThat(spec.shape().visiblePairs(layout, inputs.options(arena)))
            .as("%s", spec)
            .isEqualTo((double) inputs.countVisiblePairs());
      }
    }
  }

  @Test
  void countsPastThirtyTwoBits() {
    var layout = TokenLayout.contiguous(1 << 20, 8);
    assertThat(AttentionShape.of(BF16, 2, 32, 128).visiblePairs(layout, AttentionOptions.causal()))
        .isEqualTo(64 * 0x1p19 * (0x1p20 + 1));
  }
}
