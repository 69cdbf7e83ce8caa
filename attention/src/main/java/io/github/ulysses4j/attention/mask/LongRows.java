package io.github.ulysses4j.attention.mask;

import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * An array of numbers for each batch row, or one array for all rows, with value equality.
 * Immutable. Ranks compare its text, which is a hash unless there are only a few numbers.
 */
public final class LongRows {
  private static final int MOST_PRINTED = 8;

  private final long[][] rows;
  private final long fingerprint;

  /** Copies the arrays. */
  public LongRows(long[][] rows) {
    this.rows = Arrays.stream(rows).map(long[]::clone).toArray(long[][]::new);
    long hash = 0;
    for (long[] row : this.rows) {
      hash = mix(hash, row.length);
      for (long value : row) {
        hash = mix(hash, value);
      }
    }
    fingerprint = hash;
  }

  /** Returns rows of one number each. */
  public static LongRows ofEach(long[] values) {
    return new LongRows(
        Arrays.stream(values).mapToObj(value -> new long[] {value}).toArray(long[][]::new));
  }

  static long mix(long hash, long value) {
    long product = (hash + value + 1) * 0x9e3779b97f4a7c15L;
    return product ^ (product >>> 32);
  }

  int count() {
    return rows.length;
  }

  /** Returns the array itself, which must not be changed. */
  long[] row(long batchRow) {
    return rows[rows.length == 1 ? 0 : Math.toIntExact(batchRow)];
  }

  /** Returns the index of the last number of a rising array that is at most this, or -1. */
  static int floorIndex(long[] rising, long value) {
    int low = -1;
    for (int high = rising.length; high - low > 1; ) {
      int middle = (low + high) >>> 1;
      if (rising[middle] <= value) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return this == other
        || (other instanceof LongRows that
            && fingerprint == that.fingerprint
            && Arrays.deepEquals(rows, that.rows));
  }

  @Override
  public int hashCode() {
    return Long.hashCode(fingerprint);
  }

  @Override
  public String toString() {
    if (rows.length > MOST_PRINTED
        || Arrays.stream(rows).mapToLong(row -> row.length).sum() > MOST_PRINTED) {
      return "#" + Long.toHexString(fingerprint);
    }
    return rows.length == 1 ? Arrays.toString(rows[0]) : Arrays.deepToString(rows);
  }
}
