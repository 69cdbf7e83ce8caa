package io.github.ulysses4j.transformer.data;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.TokenLayout;
import java.util.List;
import org.junit.jupiter.api.Test;

class MicroBatchTest {
  private static final int X = PackedRow.IGNORED;
  private static final int[] TOKENS = {0, 1, 2, 3, 4, 5, 6, 7};

  @Test
  void labelsAreShiftedBeforeTheyAreSharded() {
    List<PackedRow> rows = List.of(PackedRow.of(TOKENS, TOKENS, 0, 8));

    assertThat(new MicroBatch(rows, TokenLayout.zigzag(8, 2), 0).targets())
        .containsExactly(1, 2, 7, X);
    assertThat(new MicroBatch(rows, TokenLayout.zigzag(8, 2), 1).targets())
        .containsExactly(3, 4, 5, 6);
  }

  @Test
  void noTargetCrossesADocument() {
    List<PackedRow> rows = List.of(PackedRow.of(TOKENS, TOKENS, 0, 4, 8));

    var second = new MicroBatch(rows, TokenLayout.zigzag(8, 2), 1);

    assertThat(second.targets()).containsExactly(3, X, 5, 6);
    assertThat(second.labelCount()).isEqualTo(3);
  }

  @Test
  void positionsCountFromTheDocumentAndNotFromTheShard() {
    List<PackedRow> rows =
        List.of(PackedRow.of(TOKENS, TOKENS, 0, 6, 8), PackedRow.of(TOKENS, TOKENS, 0, 8));

    assertThat(new MicroBatch(rows, TokenLayout.contiguous(8, 2), 1).positions())
        .containsExactly(4, 5, 0, 1, 4, 5, 6, 7);
  }
}
