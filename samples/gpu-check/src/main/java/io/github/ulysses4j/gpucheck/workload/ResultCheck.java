package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Checks a workload's results: every element must be finite, and some rows must match float64.
 *
 * <p>A key's gradients need the lse and the delta of every query, which would take the host days.
 * So those are the GPU's own, and are themselves checked on the sampled queries.
 */
public final class ResultCheck {
  /** Of a row's error, over the row's length. Rounding to bf16 accounts for about a quarter. */
  private static final double TOLERANCE = 0.01;

  /** For rows that are 0, such as the dq of a query that sees one key. */
  private static final double FLOOR = 1e-4;

  private static final double LSE_TOLERANCE = 1e-3;
  private static final int FOLDED_TOKENS = 128;

  private final Workload work;
  private final Problem problem;
  private final AttentionOutput output;
  private final int group;
  private final double scale;

  /** A result is wrong. The message says where. */
  public static final class Mismatch extends RuntimeException {
    private static final long serialVersionUID = 1;

    Mismatch(String message) {
      super(message);
    }
  }

  private record Row(int token, int head) {}

  /** The output is that of the forward pass, which must have been queued. */
  public ResultCheck(Workload work, AttentionOutput output) {
    this.work = work;
    this.output = output;
    problem = work.problem;
    group = problem.heads() / problem.kvHeads();
    scale = 1 / Math.sqrt(problem.dim());
  }

  /** Checks out and lse, and returns the last head's output two thirds along the queries. */
  public float[] forward() {
    requireFinite("out", output.out());
    requireFinite("lse", output.lse().transpose(1, 2).unsqueeze(3));
    for (Row row : queries()) {
      double[] q = work.q.row(row.token(), row.head());
      double[] out = new double[problem.dim()];
      double sum = 0;
      for (int key = problem.firstKey(row.token()); key < problem.endKey(row.token()); key++) {
        double weight = Math.exp(scale * work.k.dot(q, key, row.head() / group));
        work.v.addTo(out, weight, key, row.head() / group);
        sum += weight;
      }
      for (int i = 0; i < out.length; i++) {
        out[i] /= sum;
      }
      compare("out", output.out(), row, out);
      compare("lse", row, statistic(output.lse(), row), Math.log(sum), LSE_TOLERANCE);
    }
    return read(output.out(), queries().getFirst());
  }

  /**
   * Checks the gradients, and returns the last KV head's dk a third along the keys.
   *
   * @param drift by how much a row of dK or dV may be too large or too small as a whole
   */
  public float[] backward(Gradients gradients, double drift) {
    requireFinite("dq", gradients.dq());
    requireFinite("dk", gradients.dk());
    requireFinite("dv", gradients.dv());
    Tensor delta = work.newStatistic();
    output.writeDelta(work.dout(), delta);
    queries().forEach(row -> checkQuery(row, delta, gradients.dq()));
    keys().forEach(row -> checkKey(row, delta, gradients, drift));
    return read(gradients.dk(), keys().getFirst());
  }

  private List<Row> queries() {
    int last = problem.queries() - 1;
    return List.of(new Row(2 * last / 3, problem.heads() - 1), new Row(last, 0));
  }

  /** Under a causal mask, the first key has the longest sums. */
  private List<Row> keys() {
    return List.of(new Row(problem.keys() / 3, problem.kvHeads() - 1), new Row(0, 0));
  }

  private void checkQuery(Row row, Tensor deltas, Tensor found) {
    double[] q = work.q.row(row.token(), row.head());
    double[] dout = work.dout.row(row.token(), row.head());
    double lse = statistic(output.lse(), row);
    double delta = statistic(deltas, row);
    compare("delta", row, delta, dot(read(output.out(), row), dout), FLOOR * (1 + Math.abs(delta)));
    double[] dq = new double[problem.dim()];
    int kvHead = row.head() / group;
    for (int key = problem.firstKey(row.token()); key < problem.endKey(row.token()); key++) {
      double weight = Math.exp(scale * work.k.dot(q, key, kvHead) - lse);
      work.k.addTo(dq, scale * weight * (work.v.dot(dout, key, kvHead) - delta), key, kvHead);
    }
    compare("dq", found, row, dq);
  }

  private void checkKey(Row row, Tensor deltas, Gradients found, double drift) {
    int firstHead = row.head() * group;
    float[] lses = output.lse().slice(1, firstHead, group).toFloatArray();
    float[] delta = deltas.slice(1, firstHead, group).toFloatArray();
    double[] k = work.k.row(row.token(), row.head());
    double[] v = work.v.row(row.token(), row.head());
    double[][] dk = new double[group][problem.dim()];
    double[][] dv = new double[group][problem.dim()];
    IntStream.range(0, group)
        .parallel()
        .forEach(
            member -> {
              int head = firstHead + member;
              for (int query = 0; query < problem.queries(); query++) {
                if (row.token() >= problem.firstKey(query) && row.token() < problem.endKey(query)) {
                  int at = member * problem.queries() + query;
                  double weight = Math.exp(scale * work.q.dot(k, query, head) - lses[at]);
                  double ds = weight * (work.dout.dot(v, query, head) - delta[at]);
                  work.dout.addTo(dv[member], weight, query, head);
                  work.q.addTo(dk[member], scale * ds, query, head);
                }
              }
            });
    compareSums("dk", found.dk(), row, dk, drift);
    compareSums("dv", found.dv(), row, dv, drift);
  }

  private static void compareSums(
      String name, Tensor found, Row row, double[][] terms, double drift) {
    double[] expected = new double[terms[0].length];
    for (double[] term : terms) {
      for (int i = 0; i < expected.length; i++) {
        expected[i] += term[i];
      }
    }
    double length = compare(name, found, row, expected);
    double along = dot(read(found, row), expected) / Math.max(length, FLOOR);
    compare("The length of " + name, row, along, length, drift * length + FLOOR);
  }

  /** Returns the length of the expected row. */
  private static double compare(String name, Tensor tensor, Row row, double[] expected) {
    float[] found = read(tensor, row);
    double errors = 0;
    double squares = 0;
    for (int i = 0; i < found.length; i++) {
      errors += Math.pow(found[i] - expected[i], 2);
      squares += expected[i] * expected[i];
    }
    double length = Math.sqrt(squares);
    compare("The error of " + name, row, Math.sqrt(errors), 0, TOLERANCE * length + FLOOR);
    return length;
  }

  private static void compare(String what, Row row, double found, double expected, double allowed) {
    if (!(Math.abs(found - expected) <= allowed)) {
      throw new Mismatch(
          "%s at token %d, head %d is %.7g, but should be %.7g within %.2g."
              .formatted(what, row.token(), row.head(), found, expected, allowed));
    }
  }

  /**
   * Adds the tensor up on the GPU, some tokens at a time. One NaN or infinity stays in the sums.
   */
  private void requireFinite(String name, Tensor tensor) {
    long tokens = tensor.size(1);
    long step = Math.min(tokens, FOLDED_TOKENS);
    Tensor sums = work.arena.allocate(DType.F32, 1, step, tensor.size(2), tensor.size(3)).fill(0);
    for (long first = 0; first < tokens; first += step) {
      long count = Math.min(step, tokens - first);
      sums.slice(1, 0, count).add(tensor.slice(1, first, count));
    }
    for (float sum : sums.toFloatArray()) {
      if (!Float.isFinite(sum)) {
        throw new Mismatch(name + " has an element that is not finite, or was never written.");
      }
    }
    work.arena.release(sums);
  }

  private static double dot(float[] a, double[] b) {
    return IntStream.range(0, a.length).mapToDouble(i -> a[i] * b[i]).sum();
  }

  private static float[] read(Tensor tensor, Row row) {
    return tensor.select(0, 0).select(0, row.token()).select(0, row.head()).toFloatArray();
  }

  private static double statistic(Tensor tensor, Row row) {
    return tensor.select(0, 0).select(0, row.head()).slice(0, row.token(), 1).toFloatArray()[0];
  }
}
