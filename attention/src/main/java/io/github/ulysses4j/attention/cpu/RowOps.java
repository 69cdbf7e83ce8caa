package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.RowStatistics;
import io.github.ulysses4j.attention.cpu.kernels.WideTile;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import java.util.function.LongConsumer;
import java.util.function.Supplier;

/** Operations on each row of attention's results. The caller has validated the arguments. */
public final class RowOps {
  private static final int ROWS_PER_ITEM = 2048;

  private RowOps() {}

  private interface RowTask {
    void run(long batchRow, long token, int head);
  }

  /** Merges the result over another set of keys into {@code out} and {@code lse}. */
  public static void merge(Tensor out, Tensor lse, Tensor otherOut, Tensor otherLse) {
    RowStatistics mineLse = RowStatistics.of(lse);
    RowStatistics theirLse = RowStatistics.of(otherLse);
    forEachRow(
        out,
        () -> {
          var mine = new HeadRows(out);
          var theirs = new HeadRows(otherOut);
          return (batchRow, token, head) -> {
            float a = mineLse.get(batchRow, head, token);
            float b = theirLse.get(batchRow, head, token);
            if (b != Float.NEGATIVE_INFINITY) {
              float[] row = mine.at(batchRow, head).read(token);
              float[] other = theirs.at(batchRow, head).read(token);
              mineLse.set(batchRow, head, token, blend(row, a, other, b, mine.dim));
              mine.write(token);
            }
          };
        });
  }

  /** Averages two rows into the first, weighted by exp(lse). Returns their combined lse. */
  private static float blend(float[] row, float lse, float[] other, float otherLse, int dim) {
    double ratio = StrictMath.exp(-Math.abs((double) lse - otherLse));
    float larger = (float) (1 / (1 + ratio));
    float smaller = (float) (ratio / (1 + ratio));
    float weight = lse > otherLse ? larger : smaller;
    float otherWeight = lse > otherLse ? smaller : larger;
    for (int d = 0; d < dim; d++) {
      row[d] = Math.fma(row[d], weight, other[d] * otherWeight);
    }
    return (float) (Math.max(lse, otherLse) + StrictMath.log1p(ratio));
  }

  /** Writes rowsum(dout * out). */
  public static void delta(Tensor delta, Tensor out, Tensor dout) {
    RowStatistics result = RowStatistics.of(delta);
    forEachRow(
        out,
        () -> {
          var outputs = new HeadRows(out);
          var gradients = new HeadRows(dout);
          return (batchRow, token, head) -> {
            float[] a = outputs.at(batchRow, head).read(token);
            float[] b = gradients.at(batchRow, head).read(token);
            float sum = dot(a, b, outputs.dim);
            // Padding has an output of 0, and its dout may hold anything.
            result.set(batchRow, head, token, Float.isNaN(sum) && isZero(a, outputs.dim) ? 0 : sum);
          };
        });
  }

  /**
   * Sums in the order in which the kernel sums dP, so that dP - delta is exactly 0 where one key
   * has all the weight.
   */
  private static float dot(float[] a, float[] b, int dim) {
    int width = WideTile.sliceWidth(dim);
    float total = 0;
    for (int first = 0; first < dim; first += width) {
      int end = Math.min(dim, first + width);
      float sum = 0;
      for (int d = first; d < end; d++) {
        sum = Math.fma(a[d], b[d], sum);
      }
      total += sum;
    }
    return total;
  }

  private static boolean isZero(float[] row, int dim) {
    for (int d = 0; d < dim; d++) {
      if (row[d] != 0) {
        return false;
      }
    }
    return true;
  }

  /** Subtracts dlse from delta, in the rows whose lse is not −∞. */
  public static void subtractLseGradient(Tensor delta, Tensor lse, Tensor dlse) {
    RowStatistics sums = RowStatistics.of(delta);
    RowStatistics logSums = RowStatistics.of(lse);
    RowStatistics terms = RowStatistics.of(dlse);
    RowTask subtract =
        (row, token, head) -> {
          if (logSums.get(row, head, token) != Float.NEGATIVE_INFINITY) {
            sums.set(row, head, token, sums.get(row, head, token) - terms.get(row, head, token));
          }
        };
    forEachRow(delta.transpose(1, 2), () -> subtract);
  }

  /** Writes the gradient of each head's sink: −Σ exp(sink − lse) · delta, over the head's rows. */
  public static void sinkGradient(Tensor dsinks, Tensor sinks, Tensor lse, Tensor delta) {
    RowStatistics logSums = RowStatistics.of(lse);
    RowStatistics deltas = RowStatistics.of(delta);
    LongConsumer sumHead =
        head -> {
          double sink = sinks.get(head);
          double sum = 0;
          for (long row = 0; row < lse.size(0) && sink > Double.NEGATIVE_INFINITY; row++) {
            for (long token = 0; token < lse.size(2); token++) {
              float rowLse = logSums.get(row, (int) head, token);
              float rowDelta = deltas.get(row, (int) head, token);
              // A query that sees only its sink may be padding, whose dlse may hold anything.
              if (rowLse != sink || Float.isFinite(rowDelta)) {
                sum -= StrictMath.exp(sink - rowLse) * rowDelta;
              }
            }
          }
          dsinks.set(new long[] {head}, sum);
        };
    lse.device().workers().forEach(lse.size(1), _ -> sumHead);
  }

  private static void forEachRow(Tensor rows, Supplier<RowTask> perThread) {
    long tokens = rows.size(1);
    int heads = (int) rows.size(2);
    Supplier<LongConsumer> perToken =
        () -> {
          RowTask task = perThread.get();
          return at -> {
            for (int head = 0; head < heads; head++) {
              task.run(at / tokens, at % tokens, head);
            }
          };
        };
    int tokensPerItem = Math.ceilDiv(ROWS_PER_ITEM, Math.max(1, heads));
    inChunks(rows.device().workers(), rows.size(0) * tokens, tokensPerItem, perToken);
  }

  /** Visits the indices below {@code count} in parallel, {@code chunk} of them in a work item. */
  static void inChunks(Workers workers, long count, long chunk, Supplier<LongConsumer> perThread) {
    workers.forEach(
        Math.ceilDiv(count, chunk),
        _ -> {
          LongConsumer action = perThread.get();
          return item -> {
            long end = Math.min(count, (item + 1) * chunk);
            for (long index = item * chunk; index < end; index++) {
              action.accept(index);
            }
          };
        });
  }
}
