package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.junit.jupiter.api.Test;

class ValueEqualityTest {
  private final Tensor bias = Tensor.wrap(new float[1], 1, 1, 1, 1);
  private final Tensor sinks = MemoryInternals.INTERNALS.placeholder(F32, 2);
  private final Tensor mask = MemoryInternals.INTERNALS.placeholder(DType.BOOL, 1, 2, 2);

  @Test
  void eachValueEqualsItsCopyAndNoOtherValue() {
    List<Object> values = differentValues();
    List<Object> copies = differentValues();
    for (int i = 0; i < values.size(); i++) {
      assertThat(values.get(i)).hasSameHashCodeAs(copies.get(i));
      assertThat(copies.indexOf(values.get(i))).as("%s", values.get(i)).isEqualTo(i);
    }
  }

  private List<Object> differentValues() {
    var shape = AttentionShape.of(F32, 1, 4, 8);
    var causal = AttentionOptions.causal();
    return List.of(
        shape,
        shape.withKvHeads(2),
        shape.withValueDim(4),
        shape.withoutBackward(),
        AttentionShape.of(BF16, 1, 4, 8),
        AttentionShape.of(F32, 2, 4, 8),
        AttentionShape.of(F32, 1, 8, 8).withKvHeads(4),
        AttentionShape.of(F32, 1, 4, 4).withValueDim(8),
        TokenLayout.contiguous(8, 2),
        TokenLayout.zigzag(8, 2),
        TokenLayout.contiguous(8, 4),
        TokenLayout.contiguous(9, 2).withKeyLength(8),
        TokenLayout.contiguous(8, 2).withKeyLength(9),
        AttentionOptions.full(),
        causal,
        causal.withScale(2),
        causal.withWindow(1, -1),
        causal.withWindow(-1, 0),
        causal.withSoftcap(2),
        causal.withDocuments(0, 3, 8),
        causal.withDocuments(0, 4, 8),
        causal.withDocumentsPerRow(new long[][] {{0, 3, 8}}),
        causal.withDocuments(new long[] {0, 3, 8}, new long[] {0, 4, 8}),
        causal.withPadding(Padding.left(3)),
        causal.withPadding(Padding.right(3)),
        causal.withPadding(Padding.none(), Padding.right(3)),
        causal.withKeyMask(Tensor.wrap(MemorySegment.ofArray(new int[1]), DType.I32, 1, 1)),
        causal.withKeyRanges(KeyRanges.chunks(2)),
        causal.withKeyRanges(KeyRanges.chunks(3)),
        causal.withMask(bias),
        causal.withBias(bias),
        causal.withTrainableBias(bias),
        causal.withAlibi(1),
        causal.withAlibi(2),
        causal.withSinks(sinks),
        causal.withBlockMask(mask, 4),
        causal.withBlockMask(mask, 5),
        causal.withDropout(0.1, 1),
        causal.withDropout(0.1, 2),
        causal.withDropout(0.2, 1),
        causal.withDeterministicBackward());
  }
}
