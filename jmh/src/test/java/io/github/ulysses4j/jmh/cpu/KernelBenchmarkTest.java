package io.github.ulysses4j.jmh.cpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.CausalWorkload;
import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

class KernelBenchmarkTest {
  private final KernelBenchmark benchmark = new KernelBenchmark();

  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16", "F16"})
  void everyPassAndVariantMatchesFloat64(DType dtype) {
    for (var pass : KernelBenchmark.Pass.values()) {
      for (AttentionVariant variant : AttentionVariant.values()) {
        var state = varied(pass, dtype, variant);
        benchmark.varied(state);
        state.checkAndClose();
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void checkFindsAPassThatNeverRan(KernelBenchmark.Pass pass) {
    assertThatThrownBy(varied(pass, DType.F32, AttentionVariant.PLAIN)::checkAndClose)
        .hasMessageContaining("NaN");
  }

  @ParameterizedTest
  @ValueSource(strings = {"out", "dq", "dk", "dv"})
  void checkFindsAResultThatIsOnePercentOff(String name) {
    var state = new KernelBenchmark.Plain();
    state.pass = KernelBenchmark.Pass.BACKWARD;
    state.dtype = DType.F32;
    state.seq = "37";
    state.heads = 2;
    state.dim = 16;
    state.setUp();
    benchmark.plain(state);
    Gradients gradients = state.tensors.gradients();
    Tensor result =
        switch (name) {
          case "dq" -> gradients.dq();
          case "dk" -> gradients.dk();
          case "dv" -> gradients.dv();
          default -> state.tensors.output().out();
        };
    float[] values = result.toFloatArray();
    for (int i = 0; i < values.length; i++) {
      values[i] *= 1.01f;
    }
    result.copyFrom(Tensor.wrap(values, result.shape()));
    assertThatThrownBy(state::checkAndClose).hasMessageStartingWith(name + " of head 0");
  }

  @ParameterizedTest
  @EnumSource(names = {"NARROW", "BLOCKS"})
  void theSparseVariantsKeepATenthOfThePairs(AttentionVariant variant) {
    double dense =
        new CausalWorkload(DType.F32, 16384, 1, 64, AttentionVariant.PLAIN).forwardFlops();
    assertThat(new CausalWorkload(DType.F32, 16384, 1, 64, variant).forwardFlops() / dense)
        .isBetween(0.0995, 0.1015);
  }

  @Test
  void peakLoopDoesEveryMultiplyAdd() {
    var state = new FmaPeak();
    state.items = 2;
    state.setUp();
    benchmark.peak(state);
    state.check();
    state.sums[1][5] -= 3;
    assertThatThrownBy(state::check).isInstanceOf(WrongResultException.class);
  }

  private static KernelBenchmark.Varied varied(
      KernelBenchmark.Pass pass, DType dtype, AttentionVariant variant) {
    var state = new KernelBenchmark.Varied();
    state.pass = pass;
    state.dtype = dtype;
    state.variant = variant;
    state.seq = variant == AttentionVariant.BLOCKS ? "700" : "37";
    state.heads = 2;
    state.dim = 16;
    state.setUp();
    return state;
  }
}
