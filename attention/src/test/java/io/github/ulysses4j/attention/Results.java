package io.github.ulysses4j.attention;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** All that a forward and backward pass give, as row-major host arrays. */
public final class Results {
  static final List<String> NAMES = List.of("out", "lse", "dq", "dk", "dv", "dsinks");

  final double[] out;
  final double[] lse;
  final double[] dq;
  final double[] dk;
  final double[] dv;
  final double[] dsinks;

  /** Makes results that are all zero. */
  Results(AttentionCase c) {
    out = new double[Inputs.count(c.outShape())];
    lse = new double[Inputs.count(c.lseShape())];
    dq = new double[Inputs.count(c.qShape())];
    dk = new double[Inputs.count(c.kShape())];
    dv = new double[Inputs.count(c.vShape())];
    dsinks = new double[c.sinks ? c.heads : 0];
  }

  Results(AttentionOutput output, Gradients gradients) {
    out = read(output.out());
    lse = read(output.lse());
    dq = read(gradients.dq());
    dk = read(gradients.dk());
    dv = read(gradients.dv());
    dsinks = gradients.dsinks().map(Results::read).orElse(new double[0]);
  }

  static double[] read(Tensor tensor) {
    float[] values = tensor.toFloatArray();
    return IntStream.range(0, values.length).mapToDouble(i -> values[i]).toArray();
  }

  /** Returns the arrays in the order of {@link #NAMES}. */
  List<double[]> all() {
    return List.of(out, lse, dq, dk, dv, dsinks);
  }

  public void assertSameBitsAs(Results other, Object description) {
    for (int i = 0; i < NAMES.size(); i++) {
      assertThat(Arrays.mismatch(all().get(i), other.all().get(i)))
          .as("first difference in %s; %s", NAMES.get(i), description)
          .isEqualTo(-1);
    }
  }
}
