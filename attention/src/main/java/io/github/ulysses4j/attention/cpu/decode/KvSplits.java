package io.github.ulysses4j.attention.cpu.decode;

import static io.github.ulysses4j.memory.cpu.GemvBlock.MOST_ROWS;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.cpu.kernels.Exp2;
import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.RowStatistics;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.Queries;
import java.util.Arrays;
import java.util.List;

/**
 * The work items of a flash-decoding call, and their partial results. An item is one split of the
 * keys of one KV head. It has a <i>row</i> for each pair of a query and a query head that shares
 * this KV head (GQA).
 */
final class KvSplits {
  /** The result's bits depend on the splits, so this must not depend on the thread count. */
  private static final int WANTED_ITEMS = 256;

  final PageIndex pages;
  final List<PageSegments> segments;
  final Queries queries;
  final int rows;
  final int valueDim;
  final long keys;

  private final int kvHeads;
  private final int splits;
  private final long first;
  private final long keysPerSplit;

  /** For each item and row: the weighted sum of values, the weights' sum and the largest score. */
  private final float[][] partials;

  KvSplits(PageIndex pages, List<PageSegments> segments, Queries queries, int valueDim) {
    this.segments = segments;
    this.pages = pages;
    this.queries = queries;
    this.valueDim = valueDim;
    rows = Math.toIntExact(queries.q().size(1) * queries.group());
    kvHeads = (int) queries.q().size(2) / queries.group();
    first = pages.countBefore(queries.start());
    keys = pages.countBefore(queries.end()) - first;
    long allHeads = queries.q().size(0) * kvHeads;
    long wanted = Math.ceilDiv(WANTED_ITEMS, allHeads);
    keysPerSplit = Math.max(1, Math.ceilDiv(keys, wanted * MOST_ROWS)) * MOST_ROWS;
    splits = (int) Math.ceilDiv(keys, keysPerSplit);
    partials = new float[Math.toIntExact(allHeads * splits)][];
  }

  int items() {
    return partials.length;
  }

  long batchRow(int item) {
    return item / kvHeads / splits;
  }

  /** Consecutive items differ in head, so threads share the memory pages of interleaved heads. */
  int kvHead(int item) {
    return item % kvHeads;
  }

  /** Returns the index of an item's first key. */
  long start(int item) {
    return first + item / kvHeads % splits * keysPerSplit;
  }

  long end(int item) {
    return Math.min(start(item) + keysPerSplit, first + keys);
  }

  /** Allocates an item's partial results: {@code valueDim + 2} floats for each row. */
  float[] resultOf(int item) {
    partials[item] = new float[rows * (valueDim + 2)];
    return partials[item];
  }

  /** Merges the splits of each row, weighted by their shares of the softmax denominator. */
  void merge(AttentionOutput into) {
    var out = new HeadRows(into.out());
    RowStatistics lse = RowStatistics.of(into.lse());
    for (long batchRow = 0; batchRow < queries.q().size(0); batchRow++) {
      for (int kvHead = 0; kvHead < kvHeads; kvHead++) {
        int firstItem = (int) batchRow * splits * kvHeads + kvHead;
        for (int row = 0; row < rows; row++) {
          int head = kvHead * queries.group() + row % queries.group();
          int query = row / queries.group();
          lse.set(batchRow, head, query, merge(out.row, firstItem, row * (valueDim + 2)));
          out.at(batchRow, head).write(query);
        }
      }
    }
  }

  private float merge(float[] out, int firstItem, int at) {
    float max = Float.NEGATIVE_INFINITY;
    for (int split = 0; split < splits; split++) {
      max = Math.max(max, partials[firstItem + split * kvHeads][at + valueDim + 1]);
    }
    Arrays.fill(out, 0);
    float shift = max == Float.NEGATIVE_INFINITY ? 0 : max;
    float sum = 0;
    for (int split = 0; split < splits; split++) {
      float[] partial = partials[firstItem + split * kvHeads];
      float weight = Exp2.of(partial[at + valueDim + 1] - shift, Exp2.LOG2_E);
      sum = Math.fma(partial[at + valueDim], weight, sum);
      for (int d = 0; d < valueDim; d++) {
        out[d] = Math.fma(partial[at + d], weight, out[d]);
      }
    }
    for (int d = 0; d < valueDim && sum != 0; d++) {
      out[d] /= sum;
    }
    return (float) (shift + StrictMath.log(sum));
  }
}
