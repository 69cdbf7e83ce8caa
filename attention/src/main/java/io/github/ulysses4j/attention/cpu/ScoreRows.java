package io.github.ulysses4j.attention.cpu;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;

import io.github.ulysses4j.attention.cpu.kernels.Exp2;
import io.github.ulysses4j.attention.cpu.kernels.RowStatistics;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.function.LongConsumer;
import java.util.function.LongUnaryOperator;

/** The softmax of a whole score matrix: contiguous f32 {@code [batch, heads, queries, keys]}. */
public final class ScoreRows {
  private static final int SCORES_PER_ITEM = 1 << 16;

  private ScoreRows() {}

  /**
   * Replaces scores with softmax weights, and writes each row's log-sum-exp.
   *
   * @param visibleKeys for a query's index, how many leading keys it sees
   */
  public static void softmax(Tensor scores, Tensor lse, LongUnaryOperator visibleKeys) {
    MemorySegment memory = scores.segment();
    RowStatistics logSums = RowStatistics.of(lse);
    long heads = scores.size(1);
    long queries = scores.size(2);
    long keys = scores.size(3);
    forEachRow(
        scores,
        row -> {
          long start = row * keys;
          long end = start + visibleKeys.applyAsLong(row % queries);
          float largest = Float.NEGATIVE_INFINITY;
          for (long i = start; i < end; i++) {
            largest = Math.max(largest, get(memory, i));
          }
          double sum = 0;
          for (long i = start; i < end; i++) {
            float weight = Exp2.of(get(memory, i) - largest, Exp2.LOG2_E);
            set(memory, i, weight);
            sum += weight;
          }
          float inverse = (float) (1 / sum);
          for (long i = start; i < start + keys; i++) {
            set(memory, i, i < end ? get(memory, i) * inverse : 0);
          }
          float logSum = (float) (largest + StrictMath.log(sum));
          logSums.set(row / queries / heads, (int) (row / queries % heads), row % queries, logSum);
        });
  }

  /** Replaces the gradient of the weights with the gradient of the scores. */
  public static void softmaxGradient(Tensor gradient, Tensor weights) {
    MemorySegment dp = gradient.segment();
    MemorySegment p = weights.segment();
    long keys = weights.size(3);
    forEachRow(
        weights,
        row -> {
          double sum = 0;
          for (long i = row * keys; i < (row + 1) * keys; i++) {
            sum += (double) get(p, i) * get(dp, i);
          }
          float mean = (float) sum;
          for (long i = row * keys; i < (row + 1) * keys; i++) {
            set(dp, i, get(p, i) * (get(dp, i) - mean));
          }
        });
  }

  private static void forEachRow(Tensor scores, LongConsumer action) {
    long rows = scores.size(0) * scores.size(1) * scores.size(2);
    long rowsPerItem = Math.ceilDiv(SCORES_PER_ITEM, Math.max(1, scores.size(3)));
    RowOps.inChunks(scores.device().workers(), rows, rowsPerItem, () -> action);
  }

  private static float get(MemorySegment memory, long index) {
    return memory.getAtIndex(JAVA_FLOAT_UNALIGNED, index);
  }

  private static void set(MemorySegment memory, long index, float value) {
    memory.setAtIndex(JAVA_FLOAT_UNALIGNED, index, value);
  }
}
