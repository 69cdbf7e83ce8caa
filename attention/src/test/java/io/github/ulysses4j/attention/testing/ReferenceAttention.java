package io.github.ulysses4j.attention.testing;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.List;

/**
 * Dense attention and its gradients, a row at a time, straight from the formulas. It takes only the
 * dropout mask from the library. In float64 it gives the exact results. In narrower types it is the
 * plain implementation whose error sets the tolerances.
 */
public final class ReferenceAttention {
  private final CaseInputs inputs;
  private final AttentionCase spec;
  private final DType sums;
  private final DType intermediates;
  private final DType stored;
  private final double scale;
  private final AttentionCall dropoutMask;
  private final CaseResults results;
  private final double[] weights;
  private final double[] capSlopes;
  private final double[] kept;
  private double[] outOfDelta;

  private ReferenceAttention(CaseInputs inputs, DType sums, DType intermediates, DType stored) {
    this.inputs = inputs;
    this.sums = sums;
    this.intermediates = intermediates;
    this.stored = stored;
    spec = inputs.spec;
    scale = spec.scale != null ? spec.scale : 1 / Math.sqrt(spec.dim);
    dropoutMask =
        AttentionCall.of(
            Tensor.wrap(inputs.q, spec.qShape()),
            Tensor.wrap(inputs.k, spec.kShape()),
            Tensor.wrap(inputs.v, spec.vShape()),
            AttentionOptions.full().withDropout(spec.dropout, spec.seed));
    results = new CaseResults(spec);
    outOfDelta = results.out;
    weights = new double[spec.keys];
    capSlopes = new double[spec.keys];
    kept = new double[spec.keys];
  }

  public static CaseResults exact(CaseInputs inputs) {
    return new ReferenceAttention(inputs, DType.F64, DType.F64, DType.F64).run();
  }

  /** Sums in f32, holds scores and weights in {@code intermediates}, and rounds its results. */
  public static CaseResults plain(CaseInputs inputs, DType intermediates) {
    return new ReferenceAttention(inputs, F32, intermediates, inputs.spec.dtype).run();
  }

  /**
   * Returns the gradient of the sinks that follows, in float64, from these results' out and lse.
   */
  static double[] sinkGradient(CaseInputs inputs, CaseResults forward) {
    AttentionCase spec = inputs.spec;
    double[] dsinks = new double[spec.sinks ? spec.heads : 0];
    for (int at = 0; spec.sinks && at < forward.lse.length; at++) {
      int head = at % spec.heads;
      int query = at / spec.heads % spec.queries;
      int row = at / spec.heads / spec.queries;
      double lse = forward.lse[(row * spec.heads + head) * spec.queries + query];
      double weight = Math.exp(inputs.sinks[head] - lse);
      for (int i = at * spec.valueDim; i < (at + 1) * spec.valueDim; i++) {
        dsinks[head] -= forward.out[i] == 0 ? 0 : weight * forward.out[i] * inputs.dout[i];
      }
      dsinks[head] += weight * dlse(inputs, row, head, query);
    }
    return dsinks;
  }

  /** Returns the gradient of the bias that follows, in float64, from these results' out. */
  static double[] biasGradient(CaseInputs inputs, CaseResults forward) {
    var reference = new ReferenceAttention(inputs, DType.F64, DType.F64, DType.F64);
    reference.outOfDelta = forward.out;
    return reference.run().dbias;
  }

  private CaseResults run() {
    for (int row = 0; row < spec.batch; row++) {
      for (int head = 0; head < spec.heads; head++) {
        for (int query = 0; query < spec.queries; query++) {
          var mask = new ReferenceMask(inputs, row, query);
          int[] keys = visibleKeys(mask, head);
          double lse = softmax(row, head, query, mask.position, keys);
          results.lse[(row * spec.heads + head) * spec.queries + query] = lse;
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

  private int[] visibleKeys(ReferenceMask mask, int head) {
    int[] visible = new int[spec.keys];
    int count = 0;
    for (int key = 0; key < spec.keys; key++) {
      if (mask.sees(head, key)) {
        visible[count++] = key;
      }
    }
    return Arrays.copyOf(visible, count);
  }

  /** Fills in one row's weights, and returns its lse. */
  private double softmax(int row, int head, int query, long position, int[] keys) {
    double sink = spec.sinks ? inputs.sinks[head] : Double.NEGATIVE_INFINITY;
    double max = sink;
    for (int key : keys) {
      double score =
          held(
              scale
                  * dot(
                      inputs.q,
                      queryAt(row, head, query),
                      inputs.k,
                      keyAt(row, head, key),
                      spec.dim));
      double tanh = spec.softcap == 0 ? 0 : Math.tanh(score / spec.softcap);
      capSlopes[key] = 1 - tanh * tanh;
      if (spec.softcap != 0) {
        score = held(spec.softcap * tanh);
      }
      if (spec.alibi) {
        score = held(score - (double) inputs.slopes[head] * (double) Math.abs(position - key));
      }
      if (spec.masks.mask != null || spec.masks.bias != null) {
        score =
            held(
                score
                    + inputs.masks.maskAt(row, head, query, key)
                    + inputs.masks.biasAt(row, head, query, key));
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
      boolean dropped = spec.dropout != 0 && dropoutMask.dropoutFactor(row, head, query, key) == 0;
      kept[key] = dropped ? 0 : 1 / (1.0 - spec.dropout);
    }
    return summed(max + Math.log(total));
  }

  private void output(int row, int head, int query, int[] keys) {
    int at = queryAt(row, head, query);
    for (int key : keys) {
      addScaled(
          results.out,
          at,
          weights[key] * kept[key],
          inputs.v,
          keyAt(row, head, key),
          spec.valueDim);
    }
    for (int i = at * spec.valueDim; i < (at + 1) * spec.valueDim; i++) {
      results.out[i] = CaseInputs.round(stored, results.out[i]);
    }
  }

  private void differentiate(int row, int head, int query, int[] keys, double lse) {
    int at = queryAt(row, head, query);
    double delta = -dlse(inputs, row, head, query);
    for (int i = at * spec.valueDim; keys.length > 0 && i < (at + 1) * spec.valueDim; i++) {
      delta = summed(delta + outOfDelta[i] * inputs.dout[i]);
    }
    for (int key : keys) {
      int keyAt = keyAt(row, head, key);
      double dp = held(kept[key] * dot(inputs.dout, at, inputs.v, keyAt, spec.valueDim));
      double ds = scale * held(weights[key] * (dp - delta) * capSlopes[key]);
      if (spec.masks.trainsBias) {
        int i = MaskInputs.indexIn(spec.masks.bias.givenShape(spec), row, head, query, key);
        results.dbias[i] = summed(results.dbias[i] + weights[key] * (dp - delta));
      }
      addScaled(results.dq, at, ds, inputs.k, keyAt, spec.dim);
      addScaled(results.dk, keyAt, ds, inputs.q, at, spec.dim);
      addScaled(results.dv, keyAt, weights[key] * kept[key], inputs.dout, at, spec.valueDim);
    }
    if (spec.sinks) {
      results.dsinks[head] =
          summed(results.dsinks[head] - Math.exp(inputs.sinks[head] - lse) * delta);
    }
  }

  private static double dlse(CaseInputs inputs, int row, int head, int query) {
    AttentionCase spec = inputs.spec;
    return spec.masks.dlse
        ? inputs.masks.dlse[(row * spec.heads + head) * spec.queries + query]
        : 0;
  }

  private int queryAt(int row, int head, int query) {
    return (row * spec.queries + query) * spec.heads + head;
  }

  private int keyAt(int row, int head, int key) {
    return (row * spec.keys + key) * spec.kvHeads + head / (spec.heads / spec.kvHeads);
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
