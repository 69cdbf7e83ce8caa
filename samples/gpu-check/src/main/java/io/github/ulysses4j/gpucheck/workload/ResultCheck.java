package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;

/**
 * Checks a workload's results: every element must be finite, and some rows must match float64.
 *
 * <p>A key's gradients need the lse and the delta of every query, which would take the host days.
 * So the check uses the GPU's lse and delta, and verifies those on the sampled queries.
 */
public final class ResultCheck {
  /** The limit of a row's relative L2 error. Rounding to bf16 uses about a quarter of it. */
  private static final double TOLERANCE = 0.01;

  /** The same for f32 inputs. Rounding them to TF32 would exceed it. */
  private static final double F32_TOLERANCE = 1e-4;

  /** An absolute tolerance for rows that are 0, such as the dq of a query that sees one key. */
  private static final double FLOOR = 1e-4;

  private static final double LSE_TOLERANCE = 1e-3;
  private static final int FOLDED_TOKENS = 128;

  private final ProblemTensors work;
  private final ProblemSpec problem;
  private final AttentionOutput output;
  private final AttentionCall call;
  private final int group;
  private final double scale;

  /** A result is wrong. The message says where. */
  public static final class Mismatch extends RuntimeException {
    private static final long serialVersionUID = 1;

    Mismatch(String message) {
      super(message);
    }
  }

  private record Row(int batchRow, int token, int head) {}

  /**
   * A query and a key that it sees.
   *
   * @param dropout the factor that dropout puts on the weight
   * @param slope the derivative of the score with respect to q·k
   */
  private record Pair(double weight, double dropout, double slope) {
    /** Returns the gradient of the score. */
    double dscore(double doutDotV, double delta) {
      return weight * (dropout * doutDotV - delta);
    }
  }

  /** The forward pass that writes {@code output} must be queued before any check. */
  public ResultCheck(ProblemTensors work, AttentionOutput output) {
    this.work = work;
    this.output = output;
    problem = work.problem;
    call = AttentionCall.of(work.q(), work.k(), work.v(), problem.options());
    group = problem.heads() / problem.kvHeads();
    scale = 1 / Math.sqrt(problem.dim());
  }

  /**
   * Checks out and lse, and returns a probe: the last head's output at 2/3 of the queries, in each
   * batch row.
   */
  public double[] forward() {
    requireFinite("out", output.out(), false);
    boolean padded = problem.mask().kind().hasPadding();
    requireFinite("lse", output.lse().transpose(1, 2).unsqueeze(3), padded);
    probedQueries().forEach(this::checkOutput);
    lastQueries().forEach(this::checkOutput);
    return read(output.out(), probedQueries());
  }

  /**
   * Checks the gradients, and returns a probe: the last KV head's dK at 1/3 of the keys, in each
   * batch row. With a gradient of the bias, its row for the query of the forward probe follows.
   *
   * @param drift the relative error allowed in the length of a row of dK or dV
   */
  public double[] backward(Gradients gradients, double drift) {
    requireFinite("dq", gradients.dq(), false);
    requireFinite("dk", gradients.dk(), false);
    requireFinite("dv", gradients.dv(), false);
    // [1, queries, heads, keys], so that its rows are read as those of the other results are.
    Optional<Tensor> dbias = gradients.dbias().map(each -> each.transpose(1, 2));
    dbias.ifPresent(each -> requireFinite("dbias", each, false));
    Tensor delta = work.newStatistic();
    output.writeDelta(work.dout(), delta);
    for (List<Row> rows : List.of(probedQueries(), lastQueries())) {
      double[] dscores = new double[problem.keys()];
      rows.forEach(row -> checkQuery(row, delta, gradients.dq(), dscores));
      dbias.ifPresent(each -> compare("dbias", each, rows.getFirst(), dscores));
    }
    List<Row> probedKeys = inEachBatchRow(problem.keys() / 3, problem.kvHeads() - 1);
    probedKeys.forEach(row -> checkKey(row, delta, gradients, drift));
    // Under a causal mask, the first key has the longest sums.
    inEachBatchRow(0, 0).forEach(row -> checkKey(row, delta, gradients, drift));
    return DoubleStream.concat(
            Arrays.stream(read(gradients.dk(), probedKeys)),
            dbias.stream()
                .flatMapToDouble(each -> Arrays.stream(read(each, probedQueries().getFirst()))))
        .toArray();
  }

  private List<Row> probedQueries() {
    return inEachBatchRow(2 * (problem.queries() - 1) / 3, problem.heads() - 1);
  }

  private List<Row> lastQueries() {
    return inEachBatchRow(problem.queries() - 1, 0);
  }

  private List<Row> inEachBatchRow(int token, int head) {
    return IntStream.range(0, problem.batch()).mapToObj(row -> new Row(row, token, head)).toList();
  }

  /** A query that sees no key must have an output of 0 and an lse of −∞. */
  private void checkOutput(Row row) {
    int batchRow = row.batchRow();
    int kvHead = row.head() / group;
    double[] q = work.q.row(batchRow, row.token(), row.head());
    double[] out = new double[problem.valueDim()];
    double sum = 0;
    for (int key : keysSeenBy(row)) {
      double weight = Math.exp(score(row, key, work.k.dot(q, batchRow, key, kvHead)));
      work.v.addTo(out, weight * dropout(row, key), batchRow, key, kvHead);
      sum += weight;
    }
    for (int i = 0; i < out.length && sum > 0; i++) {
      out[i] /= sum;
    }
    compare("out", output.out(), row, out);
    compare("lse", row, statistic(output.lse(), row), Math.log(sum), LSE_TOLERANCE);
  }

  /** Also adds the gradients of the query's scores to {@code dscores}. */
  private void checkQuery(Row row, Tensor deltas, Tensor found, double[] dscores) {
    int batchRow = row.batchRow();
    double[] q = work.q.row(batchRow, row.token(), row.head());
    double[] dout = work.dout.row(batchRow, row.token(), row.head());
    double lse = statistic(output.lse(), row);
    double delta = statistic(deltas, row);
    compare("delta", row, delta, dot(read(output.out(), row), dout), FLOOR * (1 + Math.abs(delta)));
    double[] dq = new double[problem.dim()];
    int kvHead = row.head() / group;
    for (int key : keysSeenBy(row)) {
      Pair pair = pair(row, key, work.k.dot(q, batchRow, key, kvHead), lse);
      double dscore = pair.dscore(work.v.dot(dout, batchRow, key, kvHead), delta);
      work.k.addTo(dq, pair.slope() * dscore, batchRow, key, kvHead);
      dscores[key] += dscore;
    }
    compare("dq", found, row, dq);
  }

  private void checkKey(Row row, Tensor deltas, Gradients found, double drift) {
    int batchRow = row.batchRow();
    int firstHead = row.head() * group;
    float[] lses = output.lse().select(0, batchRow).slice(0, firstHead, group).toFloatArray();
    float[] delta = deltas.select(0, batchRow).slice(0, firstHead, group).toFloatArray();
    double[] k = work.k.row(batchRow, row.token(), row.head());
    double[] v = work.v.row(batchRow, row.token(), row.head());
    double[][] dk = new double[group][problem.dim()];
    double[][] dv = new double[group][problem.valueDim()];
    IntStream.range(0, group)
        .parallel()
        .forEach(
            member -> {
              int head = firstHead + member;
              for (int query = 0; query < problem.queries(); query++) {
                if (call.isVisible(batchRow, head, query, row.token())) {
                  int at = member * problem.queries() + query;
                  double product = work.q.dot(k, batchRow, query, head);
                  Pair pair = pair(new Row(batchRow, query, head), row.token(), product, lses[at]);
                  double dscore = pair.dscore(work.dout.dot(v, batchRow, query, head), delta[at]);
                  work.dout.addTo(
                      dv[member], pair.weight() * pair.dropout(), batchRow, query, head);
                  work.q.addTo(dk[member], pair.slope() * dscore, batchRow, query, head);
                }
              }
            });
    compareSums("dk", found.dk(), row, dk, drift);
    compareSums("dv", found.dv(), row, dv, drift);
  }

  private int[] keysSeenBy(Row query) {
    return IntStream.range(0, problem.keys())
        .filter(key -> call.isVisible(query.batchRow(), query.head(), query.token(), key))
        .toArray();
  }

  private double score(Row query, int key, double product) {
    double bias = work.bias == null ? 0 : work.bias.get(query.head(), query.token(), key);
    return call.score(query.batchRow(), query.head(), query.token(), key, product) + bias;
  }

  private double dropout(Row query, int key) {
    return call.dropoutFactor(query.batchRow(), query.head(), query.token(), key);
  }

  private Pair pair(Row query, int key, double product, double lse) {
    double weight = Math.exp(score(query, key, product) - lse);
    double cap = call.options().softcap();
    double tanh = cap == 0 ? 0 : Math.tanh(scale * product / cap);
    return new Pair(weight, dropout(query, key), scale * (1 - tanh * tanh));
  }

  private void compareSums(String name, Tensor found, Row row, double[][] terms, double drift) {
    double[] expected = new double[terms[0].length];
    for (double[] term : terms) {
      for (int i = 0; i < expected.length; i++) {
        expected[i] += term[i];
      }
    }
    compare(name, found, row, expected);
    double length = norm(expected);
    double along = dot(read(found, row), expected) / Math.max(length, FLOOR);
    compare("The length of " + name, row, along, length, drift * length + FLOOR);
  }

  private void compare(String name, Tensor tensor, Row row, double[] expected) {
    double error = distance(read(tensor, row), expected);
    double allowed =
        problem.dtype() == DType.F32
            ? F32_TOLERANCE * norm(expected)
            : TOLERANCE * norm(expected) + FLOOR;
    compare("The error of " + name, row, error, 0, allowed);
  }

  private static void compare(String what, Row row, double found, double expected, double allowed) {
    if (found != expected && !(Math.abs(found - expected) <= allowed)) {
      throw new Mismatch(
          "%s at token %d, head %d of batch row %d is %.7g, but should be %.7g within %.2g."
              .formatted(what, row.token(), row.head(), row.batchRow(), found, expected, allowed));
    }
  }

  /**
   * Sums the tensor on the GPU, 128 tokens at a time. Any NaN or infinity shows in the sums.
   *
   * @param padded whether to allow −∞, which is the lse of padding
   */
  private void requireFinite(String name, Tensor tensor, boolean padded) {
    long tokens = tensor.size(1);
    long step = Math.min(tokens, FOLDED_TOKENS);
    Tensor sums = work.arena.allocate(DType.F32, tensor.slice(1, 0, step).shape()).fill(0);
    for (long first = 0; first < tokens; first += step) {
      long count = Math.min(step, tokens - first);
      sums.slice(1, 0, count).add(tensor.slice(1, first, count));
    }
    for (float sum : sums.toFloatArray()) {
      if (!Float.isFinite(sum) && !(padded && sum == Float.NEGATIVE_INFINITY)) {
        throw new Mismatch(name + " has an element that is not finite, or was never written.");
      }
    }
    work.arena.release(sums);
  }

  /** Returns the L2 distance between two vectors of one length. */
  public static double distance(double[] a, double[] b) {
    return norm(IntStream.range(0, a.length).mapToDouble(i -> a[i] - b[i]).toArray());
  }

  public static double norm(double[] vector) {
    return Math.sqrt(dot(vector, vector));
  }

  public static double[] download(Tensor tensor) {
    float[] values = tensor.toFloatArray();
    return IntStream.range(0, values.length).mapToDouble(i -> values[i]).toArray();
  }

  private static double dot(double[] a, double[] b) {
    return IntStream.range(0, a.length).mapToDouble(i -> a[i] * b[i]).sum();
  }

  private static double[] read(Tensor tensor, Row row) {
    return download(tensor.select(0, row.batchRow()).select(0, row.token()).select(0, row.head()));
  }

  private static double[] read(Tensor tensor, List<Row> rows) {
    return rows.stream().flatMapToDouble(row -> Arrays.stream(read(tensor, row))).toArray();
  }

  private static double statistic(Tensor tensor, Row row) {
    return tensor
        .select(0, row.batchRow())
        .select(0, row.head())
        .slice(0, row.token(), 1)
        .toFloatArray()[0];
  }
}
