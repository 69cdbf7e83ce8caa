package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** Key ranges that are listed for each query, in 8 bytes a range. */
public final class RangeTable implements RangeRule {
  private final int[][] edges;
  private final long queries;

  /** The numbers of one query: 2 or 4. */
  private final int width;

  private long fingerprint;
  private long largest;
  private int largestRow;
  private long largestIndex;

  /** Copies {@code [batch or 1, queries, 1 or 2, 2]}. */
  public RangeTable(Tensor ranges) {
    Checks.require(
        ranges.axes() == 4
            && (ranges.size(2) == 1 || ranges.size(2) == 2)
            && ranges.size(3) == 2
            && (ranges.dtype() == DType.I32 || ranges.dtype() == DType.I64),
        "The key ranges are %s, but they must be i32 or i64, [batch or 1, queries, 1 or 2, 2]."
            + " The last axis holds a range's first key and its end.",
        ranges);
    queries = ranges.size(1);
    SequenceMask.checkLength("The table of key ranges", queries);
    width = 2 * (int) ranges.size(2);
    edges = new int[Math.toIntExact(ranges.size(0))][(int) (queries * width)];
    for (int row = 0; row < edges.length; row++) {
      int batchRow = row;
      HostRows.read(ranges.select(0, row), (index, value) -> store(batchRow, index, value));
    }
  }

  private void store(int row, long index, long value) {
    if (value < 0) {
      throw outside(row, index, value, "keys start at 0. Give 0, 0 for an empty range");
    }
    if (value > largest) {
      largest = value;
      largestRow = row;
      largestIndex = index;
    }
    edges[row][(int) index] = (int) value; // checkFits refuses one that does not fit
    fingerprint = LongRows.mix(fingerprint, value);
  }

  private IllegalArgumentException outside(int row, long index, long value, String rule) {
    return Checks.refusal(
        "The key ranges hold %d at [%d, %d, %d, %d], where range %d of query %d %s, but %s.",
        value,
        row,
        index / width,
        index % width / 2,
        index % 2,
        index % width / 2,
        index / width,
        index % 2 == 0 ? "starts" : "ends",
        rule);
  }

  @Override
  public void write(long batchRow, Segment segment, long query, long[] into) {
    int[] row = edges[edges.length == 1 ? 0 : (int) batchRow];
    for (int i = 0; i < width; i++) {
      into[i] = row[(int) query * width + i];
    }
  }

  @Override
  public int rows() {
    return edges.length;
  }

  @Override
  public void checkFits(long queryLength, long keys) {
    Checks.require(
        queries == queryLength,
        "Axis 1 of the key ranges has %d queries, but the whole sequence has %d."
            + " Give [batch or 1, queries, 1 or 2, 2], with all queries on every rank.",
        queries,
        queryLength);
    if (largest > keys) {
      String rule = "there are only " + keys + " keys. End a range at that number or before";
      throw outside(largestRow, largestIndex, largest, rule);
    }
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof RangeTable that
        && width == that.width
        && fingerprint == that.fingerprint
        && Arrays.deepEquals(edges, that.edges);
  }

  @Override
  public int hashCode() {
    return Long.hashCode(fingerprint);
  }

  @Override
  public String toString() {
    return "key ranges #" + Long.toHexString(fingerprint);
  }
}
