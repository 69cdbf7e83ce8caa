package io.github.ulysses4j.attention.cpu.decode;

import static io.github.ulysses4j.memory.cpu.GemvBlock.MOST_ROWS;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.cpu.kernels.Exp2;
import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.RowStatistics;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.attention.mask.Segment;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The work items of a flash-decoding call, and their partial results. An item is one split of the
 * keys of one KV head. It has a <i>row</i> for each pair of a real query and a query head that
 * shares this KV head (GQA). Padding is in no item.
 */
final class KvSplits {
  /** The result's bits depend on the splits, so this must not depend on the thread count. */
  private static final int WANTED_ITEMS = 256;

  final PageIndex pages;
  final List<PageSegments> segments;
  final Queries queries;
  final int mostRows;
  final int valueDim;

  /** The mean number of keys that are read for a batch row. */
  final long meanKeys;

  private final int kvHeads;
  private final List<Split> splits = new ArrayList<>();

  /** For each batch row, the number of splits of the rows before it. */
  private final int[] splitsBefore;

  /** For each item and row: the weighted sum of values, the weights' sum and the largest score. */
  private final float[][] partials;

  /** Some keys of a batch row, by their indices in the pages. */
  record Split(int batchRow, long start, long end) {}

  KvSplits(PageIndex pages, List<PageSegments> segments, Queries queries, int valueDim) {
    this.segments = segments;
    this.pages = pages;
    this.queries = queries;
    this.valueDim = valueDim;
    mostRows = Math.toIntExact(queries.q().size(1) * queries.group());
    kvHeads = (int) queries.q().size(2) / queries.group();
    int batch = Math.toIntExact(queries.q().size(0));
    var wholeRows = new ArrayList<Split>();
    long keys = 0;
    for (int batchRow = 0; batchRow < batch; batchRow++) {
      wholeRows.add(allKeysOf(batchRow));
      keys += wholeRows.getLast().end - wholeRows.getLast().start;
    }
    meanKeys = Math.ceilDiv(keys, batch);
    long wanted = Math.ceilDiv(WANTED_ITEMS, (long) batch * kvHeads);
    long keysPerSplit = Math.max(1, Math.ceilDiv(meanKeys, wanted * MOST_ROWS)) * MOST_ROWS;
    splitsBefore = new int[batch + 1];
    for (Split row : wholeRows) {
      for (long start = row.start; start < row.end; start += keysPerSplit) {
        splits.add(new Split(row.batchRow, start, Math.min(start + keysPerSplit, row.end)));
      }
      splitsBefore[row.batchRow + 1] = splits.size();
    }
    partials = new float[Math.multiplyExact(splits.size(), kvHeads)][];
  }

  private Split allKeysOf(int batchRow) {
    Segment real = queries.visible().row(batchRow);
    return new Split(
        batchRow, pages.countBefore(real.keyStart()), pages.countBefore(real.keyEnd()));
  }

  int items() {
    return partials.length;
  }

  Split split(int item) {
    return splits.get(item / kvHeads);
  }

  /** Consecutive items differ in head, so threads share the memory pages of interleaved heads. */
  int kvHead(int item) {
    return item % kvHeads;
  }

  /** Allocates an item's partial results: {@code valueDim + 2} floats for each row. */
  float[] resultOf(int item, int rows) {
    partials[item] = new float[rows * (valueDim + 2)];
    return partials[item];
  }

  /** Merges each row's splits and its sink, weighted by their shares of the softmax denominator. */
  void merge(AttentionOutput into) {
    var out = new HeadRows(into.out());
    RowStatistics lse = RowStatistics.of(into.lse());
    float[] sinks = queries.options().sinks().map(Tensor::toFloatArray).orElse(null);
    int group = queries.group();
    for (int batchRow = 0; batchRow < queries.q().size(0); batchRow++) {
      Segment real = queries.visible().row(batchRow);
      for (int head = 0; head < kvHeads * group; head++) {
        float sink = sinks == null ? Float.NEGATIVE_INFINITY : sinks[queries.firstHead() + head];
        int firstItem = splitsBefore[batchRow] * kvHeads + head / group;
        for (int query = 0; query < queries.q().size(1); query++) {
          boolean isReal = query >= real.queryStart() && query < real.queryEnd();
          int endItem = isReal ? splitsBefore[batchRow + 1] * kvHeads : firstItem;
          int at = ((query - (int) real.queryStart()) * group + head % group) * (valueDim + 2);
          lse.set(batchRow, head, query, merge(out.row, firstItem, endItem, at, sink));
          out.at(batchRow, head).write(query);
        }
      }
    }
  }

  private float merge(float[] out, int firstItem, int endItem, int at, float sink) {
    float max = sink;
    for (int item = firstItem; item < endItem; item += kvHeads) {
      max = Math.max(max, partials[item][at + valueDim + 1]);
    }
    Arrays.fill(out, 0);
    float shift = max == Float.NEGATIVE_INFINITY ? 0 : max;
    float sum = Exp2.of(sink - shift, Exp2.LOG2_E);
    for (int item = firstItem; item < endItem; item += kvHeads) {
      float[] partial = partials[item];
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
