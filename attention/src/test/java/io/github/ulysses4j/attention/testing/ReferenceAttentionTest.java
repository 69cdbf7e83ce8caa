package io.github.ulysses4j.attention.testing;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.memory.DType;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ReferenceAttentionTest {
  @Test
  void gradientsMatchFiniteDifferences() {
    var inputs = new CaseInputs(AttentionCase.withEveryOption(9).dims(3, 2).blocks(2, true));
    CaseResults exact = ReferenceAttention.exact(inputs);
    checkGradient(inputs, inputs.q, exact.dq);
    checkGradient(inputs, inputs.k, exact.dk);
    checkGradient(inputs, inputs.v, exact.dv);
    checkGradient(inputs, inputs.sinks, exact.dsinks);
    checkGradient(inputs, inputs.sinks, ReferenceAttention.sinkGradient(inputs, exact));
  }

  @Test
  void alignsACausalWindowBottomRight() {
    var spec = new AttentionCase(3).keys(6).heads(1, 1).dims(1, 1).causal().window(1, -1);
    CaseResults exact = ReferenceAttention.exact(CaseInputs.ramp(spec));
    assertThat(exact.out).containsExactly(2.5, 3.5, 4.5);
    assertThat(exact.lse).containsOnly(Math.log(2));
  }

  @ParameterizedTest
  @CsvSource({"F32, 1e-3", "F16, 0.05", "BF16, 0.3", "F32, NaN"})
  void tolerancesRefuseOneWrongElementInAnyResult(DType dtype, double error) {
    var bias = new CaseMasks().trainableBias(DType.F32, "qk");
    var inputs = new CaseInputs(new AttentionCase(20).sinks().dtype(dtype).with(bias));
    var expected = new ExpectedResults(inputs);
    for (String name : CaseResults.NAMES) {
      CaseResults wrong = ReferenceAttention.exact(inputs);
      wrong.all().get(CaseResults.NAMES.indexOf(name))[1] += error;
      assertThatThrownBy(() -> expected.check(wrong, "planted"), "%s; %s", name, inputs.spec)
          .hasMessageContaining("error of " + name);
    }
  }

  @Test
  void theSinkGradientOfA16BitCaseNeedsTheAccuracyOfF32() {
    var inputs = new CaseInputs(new AttentionCase(20).sinks().dtype(DType.BF16));
    var expected = new ExpectedResults(inputs);
    CaseResults results = ReferenceAttention.plain(inputs, DType.F32);
    expected.check(results, "unchanged");
    results.dsinks[1] += 1e-4;
    assertThatThrownBy(() -> expected.check(results, "planted"))
        .hasMessageContaining("error of dsinks");
  }

  private static void checkGradient(CaseInputs inputs, float[] values, double[] gradient) {
    assertThat(Arrays.stream(gradient)).as("%s", inputs.spec).anyMatch(x -> Math.abs(x) > 1e-3);
    for (int i = 0; i < values.length; i++) {
      float original = values[i];
      float above = original + 1e-4f;
      float below = original - 1e-4f;
      values[i] = above;
      double rise = loss(inputs);
      values[i] = below;
      rise -= loss(inputs);
      values[i] = original;
      assertThat(gradient[i])
          .as("element %d; %s", i, inputs.spec)
          .isCloseTo(rise / ((double) above - below), within(1e-6));
    }
  }

  private static double loss(CaseInputs inputs) {
    double[] out = ReferenceAttention.exact(inputs).out;
    return IntStream.range(0, out.length).mapToDouble(i -> out[i] * inputs.dout[i]).sum();
  }
}
