package io.github.ulysses4j.jmh.support;

import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.stream.IntStream;

/**
 * Checks one head's results: that every element was written, and that sampled rows match float64.
 *
 * <p>A row of dK or dV depends on the softmax of every query that sees it. Recomputing all of those
 * would cost a whole pass, so their lse and output are taken from the forward results under test,
 * of which sampled rows are checked too.
 */
public final class Float64Check {
  /** An absolute tolerance, for f16's smallest step and for weights that are flushed to 0. */
  private static final double FLOOR = 1e-6;

  private final ScoreTerms terms;
  private final AttentionTensors tensors;
  private final int head;
  private final int seq;
  private final int dim;
  private final double scale;
  private final double tolerance;
  private final float[] q;
  private final float[] k;
  private final float[] v;
  private final float[] dout;
  private final float[] out;
  private final float[] lse;

  private Float64Check(ScoreTerms terms, AttentionTensors tensors, int head) {
    this.terms = terms;
    this.tensors = tensors;
    this.head = head;
    seq = Math.toIntExact(tensors.q().size(1));
    dim = (int) tensors.q().size(3);
    scale = 1 / Math.sqrt(dim);
    tolerance =
        switch (tensors.q().dtype()) {
          case BF16 -> 2e-2;
          case F16 -> 3e-3;
          default -> 2e-4;
        };
    q = rows("q", tensors.q());
    k = rows("k", tensors.k());
    v = rows("v", tensors.v());
    dout = rows("dout", tensors.dout());
    out = rows("out", tensors.output().out());
    lse = tensors.output().lse().select(1, head).toFloatArray();
  }

  /** Checks every head's output, and its gradients too if {@code backward} is set. */
  public static void check(CausalWorkload work, AttentionTensors tensors, boolean backward) {
    check(
        (_, query, key) -> work.sees(query, key) ? 0 : Double.NEGATIVE_INFINITY, tensors, backward);
  }

  /** As the other {@code check}, for any masks and bias. The tensors have one batch row. */
  public static void check(ScoreTerms terms, AttentionTensors tensors, boolean backward) {
    for (int head = 0; head < tensors.q().size(2); head++) {
      var reference = new Float64Check(terms, tensors, head);
      reference.checkOutput();
      if (backward) {
        reference.checkGradients();
      }
    }
  }

  private void checkOutput() {
    for (int i = 0; i < seq; i++) {
      if (!Float.isFinite(lse[i]) && (lse[i] != Float.NEGATIVE_INFINITY || seesAnyKey(i))) {
        throw new WrongResultException(place("lse", i), lse[i], "finite");
      }
    }
    for (int i : samples()) {
      double expectedLse = logSumExp(i);
      double allowed = Double.isFinite(expectedLse) ? 1e-4 * (1 + Math.abs(expectedLse)) : 0;
      if (Math.abs(lse[i] - expectedLse) > allowed) {
        throw new WrongResultException(place("lse", i), lse[i], expectedLse);
      }
      var expected = new RowSum();
      for (int j : keysOf(i)) {
        double weight = Math.exp(score(i, j) - expectedLse);
        expected.add(weight, weight, v, j);
      }
      expected.check("out", out, i);
    }
  }

  private void checkGradients() {
    float[] dq = rows("dq", tensors.gradients().dq());
    float[] dk = rows("dk", tensors.gradients().dk());
    float[] dv = rows("dv", tensors.gradients().dv());
    for (int row : samples()) {
      var expectedDq = new RowSum();
      for (int j : keysOf(row)) {
        addScoreGradient(expectedDq, row, j, k, j);
      }
      expectedDq.check("dq", dq, row);
      tensors.gradients().dbias().ifPresent(dbias -> checkBiasGradient(dbias, row));

      var expectedDk = new RowSum();
      var expectedDv = new RowSum();
      for (int i : IntStream.range(0, seq).filter(query -> sees(query, row)).toArray()) {
        addScoreGradient(expectedDk, i, row, q, i);
        double weight = weight(i, row);
        expectedDv.add(weight, weight, dout, i);
      }
      expectedDk.check("dk", dk, row);
      expectedDv.check("dv", dv, row);
    }
  }

  /** Checks one query's row of a gradient that has all heads and pairs. */
  private void checkBiasGradient(Tensor dbias, int i) {
    float[] found = dbias.select(0, 0).select(0, head).select(0, i).toFloatArray();
    for (int j = 0; j < seq; j++) {
      double weight = weight(i, j);
      double expected = weight * (dot(dout, i, v, j) - dot(dout, i, out, i));
      if (!(Math.abs(found[j] - expected) <= tolerance * weight * dim)) {
        throw new WrongResultException(place("dbias", i), found[j], expected);
      }
    }
  }

  /**
   * Adds dS = P (dP - delta) times a row. The difference may cancel, so the tolerance follows the
   * size of its two terms, about sqrt(dim) each.
   */
  private void addScoreGradient(RowSum sum, int i, int j, float[] matrix, int row) {
    double weight = weight(i, j);
    double difference = dot(dout, i, v, j) - dot(dout, i, out, i);
    sum.add(scale * weight * difference, weight, matrix, row);
  }

  private int[] samples() {
    var random = new SplittableRandom(head);
    return new int[] {0, random.nextInt(seq), random.nextInt(seq), seq - 1};
  }

  private int[] keysOf(int query) {
    return IntStream.range(0, seq).filter(key -> sees(query, key)).toArray();
  }

  private boolean seesAnyKey(int query) {
    return IntStream.range(0, seq).anyMatch(key -> sees(query, key));
  }

  private boolean sees(int query, int key) {
    return terms.of(head, query, key) != Double.NEGATIVE_INFINITY;
  }

  private double logSumExp(int i) {
    double[] scores = Arrays.stream(keysOf(i)).mapToDouble(j -> score(i, j)).toArray();
    double max = Arrays.stream(scores).max().orElse(0);
    return max + Math.log(Arrays.stream(scores).map(score -> Math.exp(score - max)).sum());
  }

  private double weight(int i, int j) {
    return Math.exp(score(i, j) - lse[i]);
  }

  private double score(int i, int j) {
    return scale * dot(q, i, k, j) + terms.of(head, i, j);
  }

  private double dot(float[] a, int rowOfA, float[] b, int rowOfB) {
    double sum = 0;
    for (int d = 0; d < dim; d++) {
      sum += (double) a[rowOfA * dim + d] * b[rowOfB * dim + d];
    }
    return sum;
  }

  /** Returns this head's {@code [seq, dim]}. */
  private float[] rows(String name, Tensor tensor) {
    float[] values = tensor.select(2, head).toFloatArray();
    for (int i = 0; i < values.length; i++) {
      if (!Float.isFinite(values[i])) {
        throw new WrongResultException(place(name, i / dim), values[i], "finite");
      }
    }
    return values;
  }

  private String place(String name, int row) {
    return "%s of head %d, token %d".formatted(name, head, row);
  }

  /** A weighted sum of rows. Its terms may cancel, so the tolerance follows their size. */
  private final class RowSum {
    private final double[] sum = new double[dim];
    private double squaredSize;

    void add(double weight, double typicalWeight, float[] matrix, int row) {
      for (int d = 0; d < dim; d++) {
        sum[d] += weight * matrix[row * dim + d];
      }
      squaredSize += typicalWeight * typicalWeight * dot(matrix, row, matrix, row) / dim;
    }

    void check(String name, float[] actual, int row) {
      for (int d = 0; d < dim; d++) {
        double allowed = tolerance * (Math.sqrt(squaredSize) + Math.abs(sum[d])) + FLOOR;
        if (Math.abs(actual[row * dim + d] - sum[d]) > allowed) {
          throw new WrongResultException(place(name, row), actual[row * dim + d], sum[d]);
        }
      }
    }
  }
}
