package io.github.ulysses4j.gpucheck.workload;

import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Consumer;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** The check must fail on each kind of wrong result, or the stress step would prove nothing. */
@NeedsGpu
class ResultCheckTest {
  /** The check of a feature must pass its result, and fail that of plain attention. */
  @ParameterizedTest
  @EnumSource(names = {"SOFTCAP", "ALIBI", "DROPOUT", "BLOCKS", "F32"})
  void tellsAFeatureFromPlainAttention(Feature feature) {
    ProblemSpec plain = ProblemSpec.of(40, 2, 1, 64).withMask(MaskKind.CAUSAL).withValueDim(32);
    try (var gpu = CudaDevice.open(0);
        var arena = TensorArena.on(gpu)) {
      var work = new ProblemTensors(plain.withFeature(feature), 0, arena);
      AttentionOutput output = work.newOutput(F32);
      Gradients into = work.newGradients(F32);
      Tensor delta = work.newStatistic();
      var call = AttentionCall.of(work.q(), work.k(), work.v(), work.newOptions());
      LocalAttention.on(gpu).forward(call, output);
      output.writeDelta(work.dout(), delta);
      LocalAttention.on(gpu).backward(call, work.dout(), output.lse(), delta, into, false);
      var check = new ResultCheck(work, output);
      assertThat(check.forward()).hasSize(32);
      assertThat(check.backward(into, 0x1p-8)).hasSize(64);

      var other = new ProblemTensors(plain, 0, arena);
      LocalAttention.on(gpu)
          .forward(AttentionCall.of(other.q(), other.k(), other.v(), plain.options()), output);
      assertThatExceptionOfType(ResultCheck.Mismatch.class)
          .isThrownBy(check::forward)
          .withMessageContaining("The error of out");
    }
  }

  /** Each changes one index of axis 1 in the last batch row. For padding, that row has 5 tokens. */
  @ParameterizedTest
  @CsvSource({
    "RIGHT_PADDED, out, 19, 'out at token 19, head 0 of batch row 2'",
    "RIGHT_PADDED, dk, 6, 'dk at token 6, head 0 of batch row 2'",
    "RIGHT_PADDED, lse, 0, should be -Infinity",
    "TRAINABLE_T5_BIAS, dbias, 0, The error of dbias"
  })
  void findsAWrongResultOfPaddingOrOfTheBias(MaskKind mask, String name, int index, String words) {
    assertThatChangeIsFound(
        ProblemSpec.of(20, 1, 1, 64).withBatch(3).withMask(mask),
        name,
        result -> result.select(0, result.size(0) - 1).select(0, index).fill(0.5),
        words);
  }

  @ParameterizedTest
  @CsvSource({
    "out, 1.02, The error of out",
    "lse, 1.01, lse at token",
    "dq, 0.98, The error of dq",
    "dk, 0.994, The length of dk",
    "dv, 0.994, The length of dv",
    "dv, NaN, dv has an element that is not finite"
  })
  void findsAResultThatIsScaledOrHasOneNan(String name, float factor, String words) {
    Consumer<Tensor> change =
        result -> {
          float[] values = result.toFloatArray();
          for (int i = Float.isNaN(factor) ? values.length - 1 : 0; i < values.length; i++) {
            values[i] *= factor;
          }
          result.copyFrom(Tensor.wrap(values, result.shape()));
        };
    assertThatChangeIsFound(ProblemSpec.of(40, 2, 1, 64).withWindow(30), name, change, words);
  }

  /** The check must pass a problem's results, and fail once the one with this name is changed. */
  private static void assertThatChangeIsFound(
      ProblemSpec problem, String name, Consumer<Tensor> change, String words) {
    try (var gpu = CudaDevice.open(0);
        var arena = TensorArena.on(gpu)) {
      var work = new ProblemTensors(problem, 0.5f, arena);
      AttentionOutput output = work.newOutput(F32);
      Gradients into = work.newGradients(F32);
      Tensor delta = work.newStatistic();
      var call = AttentionCall.of(work.q(), work.k(), work.v(), work.newOptions());
      LocalAttention.on(gpu).forward(call, output);
      output.writeDelta(work.dout(), delta);
      LocalAttention.on(gpu).backward(call, work.dout(), output.lse(), delta, into, false);
      var check = new ResultCheck(work, output);
      int probed = problem.batch() * 64;
      Runnable both =
          () -> {
            assertThat(check.forward()).hasSize(probed);
            assertThat(check.backward(into, 0x1p-8))
                .hasSize(probed + (into.dbias().isPresent() ? problem.keys() : 0));
          };
      both.run();

      change.accept(
          switch (name) {
            case "out" -> output.out();
            case "lse" -> output.lse();
            case "dq" -> into.dq();
            case "dk" -> into.dk();
            case "dv" -> into.dv();
            default -> into.dbias().orElseThrow();
          });
      assertThatExceptionOfType(ResultCheck.Mismatch.class)
          .isThrownBy(both::run)
          .withMessageContaining(words);
    }
  }
}
