package io.github.ulysses4j.attention.testing;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Dense attention and its gradients, a row at a time, straight from the formulas. Of the library it
 * uses only the dropout mask. With narrower types it is the plain implementation whose error sets
 * the tolerances.
 */
public final class ReferenceAttention {
  private final CaseInputs in;
  private final AttentionCase c;
  private final DType sums;
  private final DType intermediates;
  private final DType stored;
  private final double scale;
  private final AttentionCall dropoutMask;
  private final CaseResults results;
  private final double[] weights;
  private final double[] capSlopes;
  private final double[] kept;

  private ReferenceAttention(CaseInputs in, DType sums, DType intermediates, DType stored) {
    this.in = in;
    this.sums = sums;
    this.intermediates = intermediates;
    this.stored = stored;
    c = in.c;
    scale = c.scale != null ? c.scale : 1 / Math.sqrt(c.dim);
    dropoutMask =
        AttentionCall.of(
            Tensor.wrap(in.q, c.qShape()),
            Tensor.wrap(in.k, c.kShape()),
            Tensor.wrap(in.v, c.vShape()),
            AttentionOptions.full().withDropout(c.dropout, c.seed));
    results = new CaseResults(c);
    weights = new double[c.keys];
    capSlopes = new double[c.keys];
    kept = new double[c.keys];
  }

  public static CaseResults exact(CaseInputs in) {
    return new ReferenceAttention(in, DType.F64, DType.F64, DType.F64).run();
  }

  /** Sums in f32, holds scores and weights in {@code intermediates}, and rounds its results. */
  public static CaseResults plain(CaseInputs in, DType intermediates) {
    return new ReferenceAttention(in, F32, intermediates, in.c.dtype).run();
  }

  public static boolean sees(CaseInputs in, int row, int head, int query, int key) {
    AttentionCase c = in.c;
    long ahead = (long) key - (query + c.keys - c.queries);
    if ((c.causal && ahead > 0)
        || (c.left >= 0 && -ahead > c.left)
        || (c.right >= 0 && ahead > c.right)) {
      return false;
    }
    if (c.documents != null) {
      for (long boundary : c.documents[c.documents.length == 1 ? 0 : row]) {
        if ((query < boundary) != (key < boundary)) {
          return false;
        }
      }
    }
    if (c.blockSize == 0) {
      return true;
    }
    int blockRow =
        (c.maskPerHead ? head : 0) * Math.ceilDiv(c.queries, c.blockSize) + query / c.blockSize;
    return in.mask[blockRow * Math.ceilDiv(c.keys, c.blockSize) + key / c.blockSize] != 0;
  }

  private CaseResults run() {
    for (int row = 0; row < c.batch; row++) {
      for (int head = 0; head < c.heads; head++) {
        for (int query = 0; query < c.queries; query++) {
          int[] keys = visibleKeys(row, head, query);
          double lse = softmax(row, head, query, keys);
          results.lse[(row * c.heads + head) * c.queries + query] = lse;
          output(row, head, query, keys);
          differentiate(row, head, query, keys, lse);
        }
      }
    }
    for (double[] result : List.of(results.dq, results.dk, results.dv)) {
      Arrays.setAll(result, i -> CaseInputs.round(stored, result[i]));
    }
    return results;
  }

  private int[] visibleKeys(int row, int head, int query) {
    return IntStream.range(0, c.keys).filter(key -> sees(in, row, head, query, key)).toArray();
  }

  /** Fills in one row's weights, and returns its lse. */
  private double softmax(int row, int head, int query, int[] keys) {
    double sink = c.sinks ? in.sinks[head] : Double.NEGATIVE_INFINITY;
    double max = sink;
    for (int key : keys) {
      double score =
          held(scale * dot(in.q, queryAt(row, head, query), in.k, keyAt(row, head, key), c.dim));
      double tanh = c.softcap == 0 ? 0 : Math.tanh(score / c.softcap);
      capSlopes[key] = 1 - tanh * tanh;
      if (c.softcap != 0) {
        score = held(c.softcap * tanh);
      }
      if (c.alibi) {
        score = held(score - (double) in.slopes[head] * Math.abs(query + c.keys - c.queries - key));
      }
      weights[key] = score;
      max = Math.max(max, score);
    }
    if (keys.length == 0) {
      return sink;
    }
    double total = Math.exp(sink - max);
    for (int key : keys) {
      weights[key] = Math.exp(weights[key] - max);
      total = summed(total + weights[key]);
    }
    for (int key : keys) {
      weights[key] = held(weights[key] / total);
      boolean dropped = c.dropout != 0 && dropoutMask.dropoutFactor(row, head, query, key) == 0;
      kept[key] = dropped ? 0 : 1 / (1.0 - c.dropout);
    }
    return summed(max + Math.log(total));
  }

  private void output(int row, int head, int query, int[] keys) {
    int at = queryAt(row, head, query);
    for (int key : keys) {
      addScaled(results.out, at, weights[key] * kept[key], in.v, keyAt(row, head, key), c.valueDim);
    }
    for (int i = at * c.valueDim; i < (at + 1) * c.valueDim; i++) {
      results.out[i] = CaseInputs.round(stored, results.out[i]);
    }
  }

  private void differentiate(int row, int head, int query, int[] keys, double lse) {
    int at = queryAt(row, head, query);
    double delta = 0;
    for (int i = at * c.valueDim; i < (at + 1) * c.valueDim; i++) {
      delta = summed(delta + results.out[i] * in.dout[i]);
    }
    for (int key : keys) {
      int keyAt = keyAt(row, head, key);
      double dp = held(kept[key] * dot(in.dout, at, in.v, keyAt, c.valueDim));
      double ds = scale * held(weights[key] * (dp - delta) * capSlopes[key]);
      addScaled(results.dq, at, ds, in.k, keyAt, c.dim);
      addScaled(results.dk, keyAt, ds, in.q, at, c.dim);
      addScaled(results.dv, keyAt, weights[key] * kept[key], in.dout, at, c.valueDim);
    }
    if (c.sinks) {
      results.dsinks[head] = summed(results.dsinks[head] - Math.exp(in.sinks[head] - lse) * delta);
    }
  }

  private int queryAt(int row, int head, int query) {
    return (row * c.queries + query) * c.heads + head;
  }

  private int keyAt(int row, int head, int key) {
    return (row * c.keys + key) * c.kvHeads + head / (c.heads / c.kvHeads);
  }

  private double dot(float[] a, int aRow, float[] b, int bRow, int dim) {
    double sum = 0;
    for (int d = 0; d < dim; d++) {
      sum = summed(sum + (double) a[aRow * dim + d] * b[bRow * dim + d]);
    }
    return sum;
  }

  private void addScaled(
      double[] to, int toRow, double factor, float[] from, int fromRow, int dim) {
    for (int d = 0; d < dim; d++) {
      to[toRow * dim + d] = summed(to[toRow * dim + d] + factor * from[fromRow * dim + d]);
    }
  }

  private double summed(double x) {
    return sums == F32 ? (float) x : x;
  }

  private double held(double x) {
    return CaseInputs.round(intermediates, x);
  }
}
