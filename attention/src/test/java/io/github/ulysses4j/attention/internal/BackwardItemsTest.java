package io.github.ulysses4j.attention.internal;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.internal.BackwardItems.Sizes;
import java.util.Collections;
import java.util.PriorityQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * How a backward call is divided into work items for an H100's SMs, at lengths that are too long to
 * emulate.
 */
class BackwardItemsTest {
  private static final int SMS = 132;
  private static final int STRIP = 128;
  private static final AttentionOptions CAUSAL = AttentionOptions.causal();

  @ParameterizedTest
  @CsvSource({
    "8192,4,1",
    "8192,8,1",
    "16384,4,1",
    "24576,4,1",
    "16384,1,1",
    "24576,1,1",
    "8192,32,8"
  })
  void keepsMostSmsBusyWithFewKvHeads(int tokens, int heads, int kvHeads) {
    BackwardItems causal = items(tokens, heads, kvHeads, CAUSAL);
    BackwardItems unmasked = items(tokens, heads, kvHeads, AttentionOptions.full());
    assertThat(shareInUse(causal, true)).isGreaterThan(0.85);
    assertThat(shareInUse(unmasked, false)).isGreaterThan(0.85);
  }

  @Test
  void limitsTheQueriesOfOneItemWithAndWithoutDeterminism() {
    assertThat(items(1 << 20, 8, 1, CAUSAL).runLength()).isEqualTo(128 << 10);
    assertThat(items(1 << 20, 8, 8, CAUSAL).runs()).isEqualTo(8);
    assertThat(items(1 << 20, 8, 1, CAUSAL.withDeterministicBackward()).runLength())
        .isEqualTo(16 << 10);
  }

  @Test
  void needsNoF32SumsIfEachKeyBelongsToOneItem() {
    assertThat(items(128 << 10, 16, 16, CAUSAL).shareKeys()).isFalse();
    assertThat(items(1 << 20, 8, 8, CAUSAL.withWindow(4096, 0)).shareKeys()).isFalse();
    assertThat(items(1 << 20, 8, 8, CAUSAL).within(4096).shareKeys()).isFalse();
    assertThat(items(4096, 8, 1, CAUSAL.withDeterministicBackward()).shareKeys()).isFalse();
    assertThat(BackwardItems.of(F32, new Sizes(1, 1 << 20, 1 << 20, 8, 1), CAUSAL, SMS).shareKeys())
        .isFalse();
  }

  private static BackwardItems items(int tokens, int heads, int kvHeads, AttentionOptions options) {
    return BackwardItems.of(BF16, new Sizes(1, tokens, tokens, heads, kvHeads), options, SMS);
  }

  /**
   * Returns the share of the time that the SMs are busy, if each item goes to the SM that is free
   * first, in the kernels' order.
   */
  private static double shareInUse(BackwardItems items, boolean causal) {
    var freeAt = new PriorityQueue<>(Collections.nCopies(SMS, 0L));
    long work = 0;
    for (long run = 0; run < items.runs(); run++) {
      for (long key = 0; key < items.sizes().keys(); key += STRIP) {
        long first = (causal ? key : 0) + run * items.runLength();
        long queries = Math.clamp(items.sizes().queries() - first, 0, items.runLength());
        for (long head = 0; head < items.sizes().heads(); head++) {
          freeAt.add(freeAt.remove() + queries);
          work += queries;
        }
      }
    }
    return (double) work / SMS / Collections.max(freeAt);
  }
}
