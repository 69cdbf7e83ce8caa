package io.github.ulysses4j.attention.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** All that a forward and backward pass give, as row-major host arrays. */
public final class CaseResults {
  public static final List<String> NAMES = List.of("out", "lse", "dq", "dk", "dv", "dsinks");

  public final double[] out;
  public final double[] lse;
  public final double[] dq;
  public final double[] dk;
  public final double[] dv;
  public final double[] dsinks;

  /** Makes results that are all zero. */
  public CaseResults(AttentionCase spec) {
    out = new double[CaseInputs.count(spec.outShape())];
    lse = new double[CaseInputs.count(spec.lseShape())];
    dq = new double[CaseInputs.count(spec.qShape())];
    dk = new double[CaseInputs.count(spec.kShape())];
    dv = new double[CaseInputs.count(spec.vShape())];
    dsinks = new double[spec.sinks ? spec.heads : 0];
  }

  public CaseResults(AttentionOutput output, Gradients gradients) {
    out = read(output.out());
    lse = read(output.lse());
    dq = read(gradients.dq());
    dk = read(gradients.dk());
    dv = read(gradients.dv());
    dsinks = gradients.dsinks().map(CaseResults::read).orElse(new double[0]);
  }

  public static double[] read(Tensor tensor) {
    float[] values = tensor.toFloatArray();
    return IntStream.range(0, values.length).mapToDouble(i -> values[i]).toArray();
  }

  /** Returns the arrays in the order of {@link #NAMES}. */
  public List<double[]> all() {
    return List.of(out, lse, dq, dk, dv, dsinks);
  }

  public void assertSameBitsAs(CaseResults other, Object description) {
    for (int i = 0; i < NAMES.size(); i++) {
      assertThat(Arrays.mismatch(all().get(i), other.all().get(i)))
          .as("first difference in %s; %s", NAMES.get(i), description)
          .isEqualTo(-1);
    }
  }
}
