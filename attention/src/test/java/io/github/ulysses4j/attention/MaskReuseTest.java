package io.github.ulysses4j.attention;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.mask.SequenceMask;
import org.junit.jupiter.api.Test;

class MaskReuseTest {
  /** Gemma 3 alternates such layers. */
  @Test
  void localAndGlobalLayersEachKeepTheirMask() {
    var global = AttentionOptions.full().withKeyRanges(KeyRanges.prefixLm(5));
    var local = global.withWindow(3, AttentionOptions.UNBOUNDED);
    SequenceMask ofGlobal = SequenceMask.of(global, 20, 20);
    SequenceMask ofLocal = SequenceMask.of(local, 20, 20);
    assertThat(SequenceMask.of(global.withDropout(0.1, 7), 20, 20)).isSameAs(ofGlobal);
    assertThat(SequenceMask.of(local, 20, 20)).isSameAs(ofLocal);
  }
}
