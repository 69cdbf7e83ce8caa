package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.Tensor;

/**
 * Computes single rows of attention on {@link RandomInputs}, in float64 with plain loops. It
 * regenerates the inputs as it reads them, so it needs no stored tensor and no other rank. It is
 * thread-safe.
 */
final class Float64RowReference {
  private final AttentionJob job;
  private final RandomInputs inputs;
  private final AttentionOptions options;
  private final int dim;
  private final int valueDim;
  private final int group;
  private final double scale;

  /** Supplies only the dropout mask, which must be the same one as the kernel's. */
  private final AttentionCall dropout;

  /** One head of one token. For a key, the head is a KV head. */
  record Row(long batchRow, long position, int head) {}

  /** Positions from {@code start} to before {@code end}. */
  record Span(long start, long end) {
    long length() {
      return end - start;
    }
  }

  /**
   * A query's results. {@code spread} is the L2 norm of the query's softmax weights: the expected
   * size of a weighted sum of unit-variance terms, and so the scale of that sum's rounding errors.
   */
  @SuppressWarnings("ArrayRecordComponent") // never compared
  record Query(double[] out, double lse, double[] dq, double delta, double spread) {}

  /** A key's gradients, and the L2 norm of the softmax weights that the queries give the key. */
  @SuppressWarnings("ArrayRecordComponent")
  record Key(double[] dk, double[] dv, double spread) {}

  Float64RowReference(AttentionJob job, RandomInputs inputs) {
    this.job = job;
    this.inputs = inputs;
    options = job.options();
    dim = job.shape().dim();
    valueDim = job.shape().valueDim();
    group = job.shape().heads() / job.shape().kvHeads();
    scale = options.scale(dim);
    Tensor any = Tensor.wrap(new float[1], 1, 1, 1, 1);
    dropout = AttentionCall.of(any, any, any, options);
  }

  Span keysSeenBy(long query) {
    return around(query, options.windowLeft(), reachRight());
  }

  Span queriesThatSee(long key) {
    return around(key, reachRight(), options.windowLeft());
  }

  /** Returns how many query-key pairs {@link #query} visits. */
  double queryCost(Row query) {
    return (double) keysSeenBy(query.position()).length();
  }

  /** Returns about how many pairs {@link #key} visits: it needs every query that sees the key. */
  double keyCost(Row key) {
    Span queries = queriesThatSee(key.position());
    long middle = queries.start() + queries.length() / 2;
    return (double) queries.length() * group * (double) keysSeenBy(middle).length();
  }

  Query query(Row row) {
    float[] q = input(InputRole.Q, row, dim);
    float[] dout = input(InputRole.DOUT, row, valueDim);
    float[] k = new float[dim];
    float[] v = new float[valueDim];
    // dq = scale * sum(p * slope * (dp - delta) * k), but delta is known only at the end, so the dp
    // and delta terms are summed separately. All sums are relative to the largest score so far.
    double[] out = new double[valueDim];
    double[] dq = new double[dim];
    double[] meanKey = new double[dim];
    double max = Double.NEGATIVE_INFINITY;
    double sum = 0;
    double squares = 0;
    Span keys = keysSeenBy(row.position());
    for (long key = keys.start(); key < keys.end(); key++) {
      inputs.row(InputRole.K, row.batchRow(), key, row.head() / group, k);
      inputs.row(InputRole.V, row.batchRow(), key, row.head() / group, v);
      double score = score(q, k);
      if (score > max) {
        double shrink = Math.exp(max - score);
        multiply(shrink, out, dq, meanKey);
        sum *= shrink;
        squares *= shrink * shrink;
        max = score;
      }
      double weight = Math.exp(score - max);
      double kept = weight * kept(row, key);
      sum += weight;
      squares += weight * weight;
      add(out, kept, v);
      add(dq, kept * capSlope(score) * dot(dout, v), k);
      add(meanKey, weight * capSlope(score), k);
    }
    multiply(1 / sum, out, dq, meanKey);
    double delta = 0;
    for (int i = 0; i < valueDim; i++) {
      delta += dout[i] * out[i];
    }
    for (int i = 0; i < dim; i++) {
      dq[i] = scale * (dq[i] - delta * meanKey[i]);
    }
    return new Query(out, max + Math.log(sum), dq, delta, Math.sqrt(squares) / sum);
  }

  Key key(Row row) {
    float[] k = input(InputRole.K, row, dim);
    float[] v = input(InputRole.V, row, valueDim);
    double[] dk = new double[dim];
    double[] dv = new double[valueDim];
    double squares = 0;
    Span queries = queriesThatSee(row.position());
    for (int head = row.head() * group; head < (row.head() + 1) * group; head++) {
      for (long position = queries.start(); position < queries.end(); position++) {
        var queryRow = new Row(row.batchRow(), position, head);
        Query query = query(queryRow);
        float[] q = input(InputRole.Q, queryRow, dim);
        float[] dout = input(InputRole.DOUT, queryRow, valueDim);
        double score = score(q, k);
        double weight = Math.exp(score - query.lse());
        double kept = kept(queryRow, row.position());
        add(dv, weight * kept, dout);
        add(dk, scale * weight * capSlope(score) * (kept * dot(dout, v) - query.delta()), q);
        squares += weight * weight;
      }
    }
    return new Key(dk, dv, Math.sqrt(squares));
  }

  private long reachRight() {
    return options.isCausal() ? 0 : options.windowRight();
  }

  /** Random jobs have as many keys as queries, so a query's position is its key position. */
  private Span around(long position, long before, long after) {
    long later = job.keys() - 1 - position;
    return new Span(
        before == AttentionOptions.UNBOUNDED ? 0 : position - Math.min(before, position),
        position + 1 + (after == AttentionOptions.UNBOUNDED ? later : Math.min(after, later)));
  }

  private double score(float[] q, float[] k) {
    double cap = options.softcap();
    double score = scale * dot(q, k);
    return cap == 0 ? score : cap * Math.tanh(score / cap);
  }

  /** Returns the derivative of the soft cap, from the capped score. */
  private double capSlope(double score) {
    double tanh = options.softcap() == 0 ? 0 : score / options.softcap();
    return 1 - tanh * tanh;
  }

  private double kept(Row query, long key) {
    return options.dropout() == 0
        ? 1
        : dropout.dropoutFactor(query.batchRow(), query.head(), query.position(), key);
  }

  private float[] input(InputRole role, Row row, int length) {
    float[] values = new float[length];
    inputs.row(role, row.batchRow(), row.position(), row.head(), values);
    return values;
  }

  private static double dot(float[] a, float[] b) {
    double sum = 0;
    for (int i = 0; i < a.length; i++) {
      sum += (double) a[i] * b[i];
    }
    return sum;
  }

  private static void add(double[] sums, double factor, float[] terms) {
    for (int i = 0; i < sums.length; i++) {
      sums[i] += factor * terms[i];
    }
  }

  private static void multiply(double factor, double[]... vectors) {
    for (double[] vector : vectors) {
      for (int i = 0; i < vector.length; i++) {
        vector[i] *= factor;
      }
    }
  }
}
