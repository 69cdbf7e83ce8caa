package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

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

class AttentionRefusalsTest {
  private static final AttentionOptions FULL = AttentionOptions.full();
  private static final LocalAttention KERNEL = LocalAttention.on(Device.cpu());
  private static final Tensor X = f32(2, 4, 2, 8);
  private static final Tensor HALF = zeros(BF16, 2, 4, 2, 8);
  private static final Tensor LSE = f32(2, 2, 4);
  private static final AttentionCall CALL = AttentionCall.of(X, X, X, FULL);
  private static final AttentionCall HALF_CALL = AttentionCall.of(HALF, HALF, HALF, FULL);
  private static final TokenLayout LAYOUT = TokenLayout.contiguous(4, 1);

  static Stream<Arguments> options() {
    return Stream.of(
        refusal("scale is NaN", () -> FULL.withScale(Double.NaN)),
        refusal("must be a finite f32", () -> FULL.withScale(1e300)),
        refusal("window is -2,0", () -> FULL.withWindow(-2, 0)),
        refusal("window is 0,-2", () -> FULL.withWindow(0, -2)),
        refusal("softcap is -1.0", () -> FULL.withSoftcap(-1)),
        refusal("softcap is Infinity", () -> FULL.withSoftcap(Double.POSITIVE_INFINITY)),
        refusal("dropout is 1.0", () -> FULL.withDropout(1, 0)),
        refusal("dropout is -0.1", () -> FULL.withDropout(-0.1, 0)),
        refusal("start with nothing", () -> FULL.withDocuments()),
        refusal("start with 3", () -> FULL.withDocuments(3, 5)),
        refusal("boundary 2 is 3, after 5", () -> FULL.withDocuments(0, 5, 3)),
        refusal("block size is 0", () -> FULL.withBlockMask(zeros(DType.BOOL, 1, 1, 1), 0)),
        refusal("block mask is f32[1, 1, 1]", () -> FULL.withBlockMask(f32(1, 1, 1), 4)),
        refusal("slope of head 1 is NaN", () -> FULL.withAlibi(0, Float.NaN)),
        refusal("sinks are bf16[2]", () -> FULL.withSinks(zeros(BF16, 2))),
        refusal("boundaries end at 3", () -> forward(FULL.withDocuments(0, 3))),
        refusal(
            "documents for 1 batch rows",
            () -> forward(FULL.withDocumentsPerRow(new long[][] {{0, 4}}))),
        refusal(
            "4 queries and 5 keys",
            () -> forward(AttentionCall.of(X, X, X, FULL.withDocuments(0, 4)).withKeys(0, 5))),
        refusal("3 ALiBi slopes for 2 heads", () -> forward(FULL.withAlibi(1, 2, 3))),
        refusal(
            "sinks is f32[3], but its shape must be [2]", () -> forward(FULL.withSinks(f32(3)))),
        refusal(
            "must be [1, 2, 2]", () -> forward(FULL.withBlockMask(zeros(DType.BOOL, 1, 1, 2), 3))));
  }

  static Stream<Arguments> shapesAndLayouts() {
    return Stream.of(
        refusal("element type is f64", () -> AttentionShape.of(DType.F64, 1, 1, 1)),
        refusal("batch is -1", () -> AttentionShape.of(F32, -1, 1, 1)),
        refusal("0 query heads", () -> AttentionShape.of(F32, 1, 0, 1)),
        refusal(
            "4 query heads and 3 KV heads", () -> AttentionShape.of(F32, 1, 4, 1).withKvHeads(3)),
        refusal("dim 577", () -> AttentionShape.of(F32, 1, 1, 577)),
        refusal("dim 0", () -> AttentionShape.of(F32, 1, 1, 1).withValueDim(0)),
        refusal("has -1 tokens", () -> TokenLayout.contiguous(-1, 1)),
        refusal("from 0 to 2^48", () -> LAYOUT.withKeyLength(Long.MAX_VALUE)),
        refusal("0 ranks", () -> TokenLayout.zigzag(4, 0)),
        refusal("has 2 tokens, but the layout has 4", () -> LAYOUT.unshard(X, 0, 0, X)),
        refusal("rank 0 holds 4", () -> LAYOUT.unshard(f32(3), 0, 0, f32(4))));
  }

  static Stream<Arguments> calls() {
    var output = AttentionOutput.of(X, LSE);
    var readOnly = Tensor.wrap(X.segment().asReadOnly(), F32, X.shape());
    return Stream.of(
        refusal("four axes", () -> AttentionCall.of(LSE, X, X, FULL)),
        refusal("q is i32", () -> AttentionCall.of(zeros(DType.I32, 2, 4, 2, 8), X, X, FULL)),
        refusal("dim must be contiguous", () -> AttentionCall.of(X, X.transpose(1, 3), X, FULL)),
        refusal("f32, bf16 and f32", () -> AttentionCall.of(X, HALF, X, FULL)),
        refusal("agree in batch and dim", () -> AttentionCall.of(X, f32(2, 4, 2, 7), X, FULL)),
        refusal("differ only in dim", () -> AttentionCall.of(X, X, f32(2, 3, 2, 8), FULL)),
        refusal("4 queries from index 1 do not fit in 4", () -> CALL.withQueries(1, 4)),
        refusal("4 keys from index -1", () -> CALL.withKeys(-1, 9)),
        refusal("2 heads from index 3", () -> CALL.withHeads(3, 4, 4)),
        refusal("first batch row is -1", () -> CALL.withFirstBatchRow(-1)),
        refusal(
            "k has 2 heads, but the 2 query heads from head 0 use 1",
            () -> forward(CALL.withHeads(0, 4, 2))),
        refusal("0 KV heads", () -> CALL.withHeads(0, 8, 0)),
        refusal("must be [2, 2, 4]", () -> AttentionOutput.of(X, f32(2, 4, 2))),
        refusal("lse is bf16", () -> AttentionOutput.of(X, zeros(BF16, 2, 2, 4))),
        refusal(
            "out is bf16, but it must be f32",
            () -> KERNEL.forward(CALL, AttentionOutput.of(HALF, LSE))),
        refusal("out is read-only", () -> KERNEL.forward(CALL, AttentionOutput.of(readOnly, LSE))),
        refusal(
            "out is bf16, but it must be f32", () -> AttentionOutput.of(HALF, LSE).merge(output)),
        refusal("delta is f32[2]", () -> output.writeDelta(X, f32(2))),
        refusal("dsinks is f32[3]", () -> output.writeSinkGradient(f32(2), LSE, f32(3))),
        refusal(
            "dout is bf16",
            () -> KERNEL.backward(CALL, HALF, LSE, LSE, Gradients.of(X, X, X), false)),
        refusal(
            "dk is f32[2, 3, 2, 8]",
            () -> KERNEL.backward(CALL, X, LSE, LSE, Gradients.of(X, f32(2, 3, 2, 8), X), false)),
        refusal(
            "does not write dsinks",
            () ->
                KERNEL.backward(
                    CALL, X, LSE, LSE, gradients(F32, F32).withSinkGradient(f32(2)), false)),
        refusal(
            "gradient to add to is bf16",
            () -> KERNEL.backward(HALF_CALL, HALF, LSE, LSE, gradients(F32, BF16), true)));
  }

  static Stream<Arguments> parallelCalls() {
    var output = AttentionOutput.of(X, LSE);
    return Stream.of(
        refusalOnOneRank(
            "layout is for 2 ranks",
            a -> a.forwardOnly(X, X, X, TokenLayout.contiguous(8, 2), FULL, output)),
        refusalOnOneRank(
            "q is f32[2, 4, 2, 8], with 4 tokens",
            a -> a.forwardOnly(X, X, X, a.layout(5), FULL, output)),
        refusalOnOneRank(
            "k is f32[2, 4, 2, 8], with 4 tokens",
            a -> a.forwardOnly(X, X, X, LAYOUT.withKeyLength(5), FULL, output)),
        refusalOnOneRank(
            "out is f32, but it must be bf16",
            a -> a.forwardOnly(HALF, HALF, HALF, LAYOUT, FULL, output)),
        refusalOnOneRank(
            "dq is f32, but it must be bf16",
            a -> a.backward(HALF, HALF, HALF, HALF, LSE, HALF, LAYOUT, FULL, gradients(F32, BF16))),
        refusalOnOneRank(
            "options have no sinks",
            a ->
                a.backward(
                    X,
                    X,
                    X,
                    X,
                    LSE,
                    X,
                    LAYOUT,
                    FULL,
                    gradients(F32, F32).withSinkGradient(f32(2)))));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource({"options", "shapesAndLayouts", "calls", "parallelCalls"})
  void refusesABadArgumentAndSaysWhy(String message, ThrowingCallable call) {
    assertThatIllegalArgumentException().isThrownBy(call).withMessageContaining(message);
  }

  @Test
  void refusesATensorThatWasClosedAfterTheCallWasMade() {
    try (var arena = TensorArena.on(Device.cpu())) {
      var call = AttentionCall.of(X, arena.copyOf(X), X, FULL);
      arena.release(call.k());
      assertThatIllegalStateException()
          .isThrownBy(() -> forward(call))
          .withMessageContaining("k (f32[2, 4, 2, 8]) is closed");
    }
  }

  @Test
  void refusesAPositionOutsideTheDocuments() {
    assertThatThrownBy(() -> FULL.withDocuments(0, 4).documentStart(0, 4))
        .isInstanceOf(IndexOutOfBoundsException.class)
        .hasMessageContaining("Position 4 is outside the documents");
  }

  private static Arguments refusal(String message, ThrowingCallable call) {
    return Arguments.of(message, call);
  }

  private static Arguments refusalOnOneRank(
      String message, Consumer<SequenceParallelAttention> call) {
    return refusal(
        message,
        () -> {
          try (var world = Communicator.alone(Device.cpu())) {
            call.accept(SequenceParallelAttention.ulysses(world));
          }
        });
  }

  private static void forward(AttentionOptions options) {
    forward(AttentionCall.of(X, X, X, options));
  }

  private static void forward(AttentionCall call) {
    KERNEL.forward(call, AttentionOutput.of(f32(X.shape()), f32(LSE.shape())));
  }

  private static Gradients gradients(DType dq, DType others) {
    return Gradients.of(zeros(dq, X.shape()), zeros(others, X.shape()), zeros(others, X.shape()));
  }

  private static Tensor f32(long... shape) {
    return zeros(F32, shape);
  }

  private static Tensor zeros(DType dtype, long... shape) {
    return Tensor.wrap(MemorySegment.ofArray(new long[CaseInputs.count(shape)]), dtype, shape);
  }
}
