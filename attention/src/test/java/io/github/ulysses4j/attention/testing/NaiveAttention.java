package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** A caller's own attention: plain loops over nothing but the public {@link AttentionCall}. */
public final class NaiveAttention implements LocalAttention {
  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    var host = new HostCall(call);
    double[] out = new double[(int) into.out().elementCount()];
    double[] lse = new double[(int) into.lse().elementCount()];
    double[] sinks = call.options().sinks().map(CaseResults::read).orElse(null);
    for (Query query : host.queries()) {
      int[] keys = host.visibleKeys(query);
      double[] scores = Arrays.stream(keys).mapToDouble(key -> host.score(query, key)).toArray();
      double sink = sinks == null ? Double.NEGATIVE_INFINITY : sinks[call.firstHead() + query.head];
      double max = Arrays.stream(scores).reduce(sink, Math::max);
      double total = Math.exp(sink - max) + Arrays.stream(scores).map(s -> Math.exp(s - max)).sum();
      lse[query.statistic] = keys.length == 0 ? sink : max + Math.log(total);
      for (int i = 0; i < keys.length; i++) {
        double weight = Math.exp(scores[i] - max) / total * host.dropoutFactor(query, keys[i]);
        addScaled(out, query.at, weight, host.v, host.keyAt(query, keys[i]), host.valueDim);
      }
    }
    write(into.out(), out, false);
    write(into.lse(), lse, false);
  }

  @Override
  public void backward(
      AttentionCall call,
      Tensor dout,
      Tensor lse,
      Tensor delta,
      Gradients into,
      boolean accumulate) {
    var host = new HostCall(call);
    float[] upstream = dout.toFloatArray();
    float[] logSums = lse.toFloatArray();
    float[] deltas = delta.toFloatArray();
    double[] dq = new double[host.q.length];
    double[] dk = new double[host.k.length];
    double[] dv = new double[host.v.length];
    double[] dbias = new double[into.dbias().map(Tensor::elementCount).orElse(0L).intValue()];
    for (Query query : host.queries()) {
      for (int key : host.visibleKeys(query)) {
        int keyAt = host.keyAt(query, key);
        double p = Math.exp(host.score(query, key) - logSums[query.statistic]);
        double kept = host.dropoutFactor(query, key);
        double dp = kept * dot(upstream, query.at, host.v, keyAt, host.valueDim);
        double dscore = p * (dp - deltas[query.statistic]);
        if (dbias.length > 0) {
          dbias[host.biasAt(query, key)] += dscore;
        }
        double ds = dscore * host.scoreSlope(query, key);
        addScaled(dq, query.at, ds, host.k, keyAt, host.dim);
        addScaled(dk, keyAt, ds, host.q, query.at, host.dim);
        addScaled(dv, keyAt, p * kept, upstream, query.at, host.valueDim);
      }
    }
    write(into.dq(), dq, accumulate);
    write(into.dk(), dk, accumulate);
    write(into.dv(), dv, accumulate);
    into.dbias().ifPresent(target -> write(target, dbias, accumulate));
  }

  private static void write(Tensor target, double[] values, boolean accumulate) {
    float[] sums = accumulate ? target.toFloatArray() : new float[values.length];
    for (int i = 0; i < sums.length; i++) {
      sums[i] += (float) values[i];
    }
    target.copyFrom(Tensor.wrap(sums, target.shape()));
  }

  private static double dot(float[] a, int aRow, float[] b, int bRow, int dim) {
    double sum = 0;
    for (int d = 0; d < dim; d++) {
      sum += (double) a[aRow * dim + d] * b[bRow * dim + d];
    }
    return sum;
  }

  private static void addScaled(
      double[] to, int toRow, double factor, float[] from, int fromRow, int dim) {
    for (int d = 0; d < dim; d++) {
      to[toRow * dim + d] += factor * from[fromRow * dim + d];
    }
  }

  /**
   * One query of one head. {@code at} is the index of its row in q, and {@code statistic} is its
   * index in lse.
   */
  private record Query(int batchRow, int head, int token, int at, int statistic) {}

  private static final class HostCall {
    final AttentionCall call;
    final float[] q;
    final float[] k;
    final float[] v;
    final int dim;
    final int valueDim;

    HostCall(AttentionCall call) {
      this.call = call;
      q = call.q().toFloatArray();
      k = call.k().toFloatArray();
      v = call.v().toFloatArray();
      dim = (int) call.q().size(3);
      valueDim = (int) call.v().size(3);
    }

    List<Query> queries() {
      int tokens = (int) call.q().size(1);
      int heads = (int) call.q().size(2);
      var queries = new ArrayList<Query>();
      for (int at = 0; at < q.length / dim; at++) {
        int row = at / heads / tokens;
        int token = at / heads % tokens;
        queries.add(
            new Query(row, at % heads, token, at, (row * heads + at % heads) * tokens + token));
      }
      return queries;
    }

    int[] visibleKeys(Query query) {
      return IntStream.range(0, (int) call.k().size(1))
          .filter(key -> call.isVisible(query.batchRow, query.head, query.token, key))
          .toArray();
    }

    int keyAt(Query query, int key) {
      return (int)
          ((query.batchRow * call.k().size(1) + key) * call.k().size(2)
              + call.kvHeadOf(query.head));
    }

    int biasAt(Query query, int key) {
      return MaskInputs.indexIn(
          call.options().bias().orElseThrow().shape(),
          (int) call.firstBatchRow() + query.batchRow,
          call.firstHead() + query.head,
          (int) call.firstQuery() + query.token,
          (int) call.firstKey() + key);
    }

    double dropoutFactor(Query query, int key) {
      return call.dropoutFactor(query.batchRow, query.head, query.token, key);
    }

    double score(Query query, int key) {
      return call.score(
          query.batchRow,
          query.head,
          query.token,
          key,
          dot(q, query.at, k, keyAt(query, key), dim));
    }

    /** Returns the derivative of a score by q·k. */
    double scoreSlope(Query query, int key) {
      double cap = call.options().softcap();
      double tanh = cap == 0 ? 0 : capped(query, key) / cap;
      return call.options().scale(dim) * (1 - tanh * tanh);
    }

    private double capped(Query query, int key) {
      double cap = call.options().softcap();
      double score = call.options().scale(dim) * dot(q, query.at, k, keyAt(query, key), dim);
      return cap == 0 ? score : cap * Math.tanh(score / cap);
    }
  }
}
