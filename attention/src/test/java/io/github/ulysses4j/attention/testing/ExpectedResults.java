package io.github.ulysses4j.attention.testing;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.memory.DType;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The float64 results of a case, with FlashAttention's tolerances: twice the error of a plain
 * implementation (three times for gradients), plus an allowance for f32 sums and for the final
 * rounding.
 *
 * <p>A 16-bit case has two plain implementations, which hold scores in f32 and in the case's type.
 * The larger error counts, since on a few elements either may be nearly exact by luck. With large
 * logits only the f32 one counts, because the error of 16-bit scores would let any answer pass.
 *
 * <p>In a 16-bit case, the error of dsinks is the sum of every row's rounding error in the output.
 * That is one random number for each head, so a plain implementation's error does not bound it.
 * There dsinks must instead match, at f32's accuracy, the value that follows from the stored output
 * and lse, which are checked first. The same holds for dbias, which may have few elements too.
 */
public final class ExpectedResults {
  private final CaseInputs inputs;
  private final AttentionCase spec;
  private final CaseResults exact;
  private final List<CaseResults> plain = new ArrayList<>();

  public ExpectedResults(CaseInputs inputs) {
    this.inputs = inputs;
    spec = inputs.spec;
    exact = ReferenceAttention.exact(inputs);
    plain.add(ReferenceAttention.plain(inputs, F32));
    if (spec.dtype != F32 && spec.amplitude == 1) {
      plain.add(ReferenceAttention.plain(inputs, spec.dtype));
    }
  }

  /** Checks every result. NaN fails, and −∞ matches only −∞. */
  public void check(CaseResults actual, Object how) {
    check(actual, how, CaseResults.NAMES.size());
  }

  /** Checks the output and the lse alone. */
  public void checkForward(CaseResults actual, Object how) {
    check(actual, how, 2);
  }

  private void check(CaseResults actual, Object how, int count) {
    for (int i = 0; i < count; i++) {
      assertThat(error(actual, i))
          .as("error of %s; %s; %s", CaseResults.NAMES.get(i), how, spec)
          .isLessThanOrEqualTo(tolerance(i));
    }
  }

  private double tolerance(int index) {
    String name = CaseResults.NAMES.get(index);
    double[] values = exact.all().get(index);
    double plainError = plain.stream().mapToDouble(each -> error(each, index)).max().orElseThrow();
    assertThat(plainError).as("plain error of %s; %s", name, spec).isFinite();
    double sumError = 1e-5 + 0x1p-22 * largest(exact.lse);
    if (name.equals("lse")) {
      return 2 * plainError + sumError;
    }
    double magnitude = largest(values);
    DType stored = name.equals("dsinks") || name.equals("dbias") ? F32 : spec.dtype;
    double rounding = stored == BF16 ? 0x1p-8 : stored == F16 ? 0x1p-11 : 0x1p-24;
    return (name.equals("out") ? 2 : 3) * plainError
        + sumError * Math.max(magnitude, 2)
        + magnitude * rounding;
  }

  private static double largest(double[] values) {
    return Arrays.stream(values).filter(Double::isFinite).map(Math::abs).max().orElse(0);
  }

  private double error(CaseResults results, int index) {
    String name = spec.dtype == F32 ? "" : CaseResults.NAMES.get(index);
    double[] expected = exact.all().get(index);
    if (name.equals("dsinks")) {
      expected = ReferenceAttention.sinkGradient(inputs, results);
    } else if (name.equals("dbias") && expected.length > 0) {
      expected = ReferenceAttention.biasGradient(inputs, results);
    }
    return error(results.all().get(index), expected);
  }

  private static double error(double[] actual, double[] exact) {
    assertThat(actual.length).isEqualTo(exact.length);
    double worst = 0;
    for (int i = 0; i < exact.length; i++) {
      worst = Math.max(worst, actual[i] == exact[i] ? 0 : Math.abs(actual[i] - exact[i]));
    }
    return Double.isNaN(worst) ? Double.POSITIVE_INFINITY : worst;
  }
}
