package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import org.junit.jupiter.api.Test;

class TensorScanTest {
  @Test
  void namesTheFirstBadValueOfATensorThatIsReadInPieces() {
    Tensor mask = Tensors.zeros(DType.U8, 1, 3, 300_001);
    mask.set(new long[] {0, 1, 299_999}, 7);
    mask.set(new long[] {0, 2, 0}, 8);
    assertThatThrownBy(
            () -> TensorScan.requireAll(InputRole.ATTN_MASK, mask, value -> value == 0, "no."))
        .hasMessage("attn_mask holds 7 at [0, 1, 299999], but no.");
  }
}
