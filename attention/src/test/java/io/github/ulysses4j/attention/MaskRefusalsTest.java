package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.BOOL;
import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.F64;
import static io.github.ulysses4j.memory.DType.I32;
import static io.github.ulysses4j.memory.DType.I64;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** The problem has 2 batch rows, 3 heads, 4 queries and 5 keys. */
class MaskRefusalsTest {
  private static final AttentionOptions FULL = AttentionOptions.full();
  private static final Tensor Q = zeros(F32, 2, 4, 3, 8);
  private static final Tensor KV = zeros(F32, 2, 5, 3, 8);
  private static final AttentionOptions BIASED = FULL.withBias(zeros(F32, 2, 3, 1, 5));

  static Stream<Arguments> ranges() {
    return Stream.of(
        refusal(
            "hold 6 at [1, 2, 1, 1], where range 1 of query 2 ends", () -> listed(6, 1, 2, 1, 1)),
        refusal(
            "hold -1 at [0, 3, 0, 0], where range 0 of query 3 starts",
            () -> listed(-1, 0, 3, 0, 0)),
        refusal("hold 4294967296 at [0, 0, 0, 1]", () -> listed(1L << 32, 0, 0, 0, 1)),
        refusal("are f32[1, 4, 1, 2]", () -> KeyRanges.of(zeros(F32, 1, 4, 1, 2))),
        refusal("are i32[1, 4, 3, 2]", () -> KeyRanges.of(zeros(I32, 1, 4, 3, 2))),
        refusal("are i32[4, 2]", () -> KeyRanges.of(zeros(I32, 4, 2))),
        refusal("Axis 1 of the key ranges has 5", () -> run(KeyRanges.of(zeros(I32, 1, 5, 1, 2)))),
        refusal("Axis 0 of the key ranges has 3", () -> run(KeyRanges.of(zeros(I32, 3, 4, 1, 2)))),
        refusal("batch row 1 has -2 tokens", () -> KeyRanges.prefixLm(1, -2)),
        refusal("batch row 1 has 6 tokens", () -> run(KeyRanges.prefixLm(1, 6))),
        refusal(
            "Start from AttentionOptions.full()",
            () -> AttentionOptions.causal().withKeyRanges(KeyRanges.prefixLm(1))),
        refusal("are 3 numbers", () -> KeyRanges.causalWithSpans(new long[] {0, 1, 2})),
        refusal(
            "Span 1 of batch row 0 starts at 1",
            () -> KeyRanges.causalWithSpans(new long[] {0, 2, 1, 3})),
        refusal(
            "Span 1 of batch row 0 ends at 7",
            () -> run(KeyRanges.causalWithSpans(new long[] {0, 2, 6, 7}))),
        refusal("chunk has 0 tokens", () -> KeyRanges.chunks(0)),
        refusal("boundary 2 is 1, after 2", () -> KeyRanges.sharedPrefix(new long[] {0, 2, 1})),
        refusal("batch row 0 end at 4", () -> run(KeyRanges.sharedPrefix(new long[] {0, 2, 4}))),
        refusal("window of -1", () -> KeyRanges.firstTokensAndWindow(4, -1)));
  }

  static Stream<Arguments> paddingAndDocuments() {
    Padding none = Padding.none();
    return Stream.of(
        refusal("length of batch row 1 is -1", () -> Padding.left(3, -1)),
        refusal(
            "row 1 has a length of 6, but there are only 5 keys",
            () -> run(FULL.withPadding(none, Padding.right(5, 6)))),
        refusal("only 4 queries", () -> run(FULL.withPadding(Padding.left(5), none))),
        refusal(
            "has 3 rows, but the batch has 2",
            () -> run(FULL.withPadding(Padding.leading(1, 1, 1)))),
        refusal("Use withPadding(queries, keys)", () -> run(FULL.withPadding(Padding.right(3)))),
        refusal("key mask is f32[2, 5]", () -> FULL.withKeyMask(zeros(F32, 2, 5))),
        refusal(
            "Axis 1 of the key mask has 4 keys", () -> run(FULL.withKeyMask(zeros(BOOL, 2, 4)))),
        refusal(
            "3 query boundaries and 2 key",
            () -> FULL.withDocuments(new long[] {0, 1, 4}, new long[] {0, 5})),
        refusal(
            "Key boundary 2 is 1",
            () -> FULL.withDocuments(new long[] {0, 1, 4}, new long[] {0, 2, 1})),
        refusal(
            "key boundaries end at 6",
            () -> run(FULL.withDocuments(new long[] {0, 4}, new long[] {0, 6}))));
  }

  static Stream<Arguments> denseTermsAndGradients() {
    Gradients plain =
        Gradients.of(zeros(F32, Q.shape()), zeros(F32, KV.shape()), zeros(F32, KV.shape()));
    Tensor lse = zeros(F32, 2, 3, 4);
    return Stream.of(
        refusal("mask is i64[4, 5]", () -> FULL.withMask(zeros(I64, 4, 5))),
        refusal("bias is f64[1, 1, 4, 5]", () -> FULL.withBias(zeros(F64, 1, 1, 4, 5))),
        refusal("bias is f32[4, 5]", () -> FULL.withBias(zeros(F32, 4, 5))),
        refusal(
            "Axis 2 of the mask bool[1, 1, 2, 5] has size 2",
            () -> run(FULL.withMask(zeros(BOOL, 2, 5)))),
        refusal(
            "Axis 1 of the mask bool[1, 2, 4, 5] has size 2",
            () -> run(FULL.withMask(zeros(BOOL, 2, 4, 5)))),
        refusal("Axis 3 of the bias", () -> run(FULL.withBias(zeros(BF16, 1, 3, 4, 4)))),
        refusal("Axis 0 of the bias", () -> run(FULL.withBias(zeros(F32, 3, 1, 1, 1)))),
        backward(
            "the options have no bias",
            FULL,
            pass -> pass.backward(Q, plain.withBiasGradient(lse))),
        backward(
            "must be [2, 3, 1, 5]", BIASED, pass -> pass.backward(Q, plain.withBiasGradient(lse))),
        backward(
            "dbias is bf16",
            BIASED,
            pass -> pass.backward(Q, plain.withBiasGradient(zeros(BF16, 2, 3, 1, 5)))),
        backward(
            "dbias shares memory with the bias",
            BIASED,
            pass -> pass.backward(Q, plain.withBiasGradient(BIASED.bias().orElseThrow()))),
        backward("dlse is f32[2, 4, 3]", FULL, pass -> pass.backward(Q, zeros(F32, 2, 4, 3))),
        refusal(
            "takes no gradient through the lse",
            () -> run(Strategy.COLAI, FULL, pass -> pass.backward(Q, lse))),
        refusal("colai strategy takes only", () -> run(Strategy.COLAI, BIASED, _ -> {})),
        refusal(
            "colai strategy takes only",
            () -> run(Strategy.COLAI, FULL.withKeyRanges(KeyRanges.chunks(2)), _ -> {})));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource({"ranges", "paddingAndDocuments", "denseTermsAndGradients"})
  void refusesABadMaskAndSaysWhere(String message, ThrowingCallable call) {
    assertThatIllegalArgumentException().isThrownBy(call).withMessageContaining(message);
  }

  @Test
  void aKernelThatWouldMisreadTheOptionsIsStopped() {
    assertThatIllegalStateException()
        .isThrownBy(() -> AttentionCall.of(Q, KV, KV, BIASED).score(0, 0, 0, 1))
        .withMessageContaining("depends on its batch row");
    assertThatIllegalStateException()
        .isThrownBy(() -> FULL.withDocuments(new long[] {0, 4}, new long[] {0, 5}).documents(0))
        .withMessageContaining("other boundaries among the keys");
  }

  private static Arguments refusal(String message, ThrowingCallable call) {
    return Arguments.of(message, call);
  }

  private static Arguments backward(
      String message, AttentionOptions options, Consumer<AttentionPass> call) {
    return refusal(message, () -> run(Strategy.ULYSSES, options, call));
  }

  private static void listed(long value, long... index) {
    Tensor ranges = zeros(I64, 2, 4, 2, 2);
    ranges.set(index, (double) value);
    run(KeyRanges.of(ranges));
  }

  private static void run(KeyRanges ranges) {
    run(FULL.withKeyRanges(ranges));
  }

  private static void run(AttentionOptions options) {
    try (var arena = TensorArena.on(Device.cpu())) {
      LocalAttention.attend(Q, KV, KV, options, arena);
    }
  }

  private static void run(
      Strategy strategy, AttentionOptions options, Consumer<AttentionPass> then) {
    TokenLayout layout = TokenLayout.contiguous(4, 1).withKeyLength(5);
    try (var world = Communicator.alone(Device.cpu());
        var arena = TensorArena.on(Device.cpu());
        var pass =
            SequenceParallelAttention.of(strategy, world)
                .forward(Q, KV, KV, layout, options, arena)) {
      then.accept(pass);
    }
  }

  private static Tensor zeros(DType dtype, long... shape) {
    return Tensor.wrap(MemorySegment.ofArray(new long[CaseInputs.count(shape)]), dtype, shape);
  }
}
