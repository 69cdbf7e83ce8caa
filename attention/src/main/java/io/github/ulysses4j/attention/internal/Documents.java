package io.github.ulysses4j.attention.internal;

import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * The boundaries of packed documents (varlen attention's {@code cu_seqlens}), either shared by all
 * batch rows or given for each. Immutable.
 */
public final class Documents {
  /** Strictly rising: empty documents are dropped, since no position is in one. */
  private final long[][] rows;

  private final boolean shared;
  private final long fingerprint;

  public Documents(long[][] boundaries, boolean shared) {
    this.rows = Arrays.stream(boundaries).map(Documents::checked).toArray(long[][]::new);
    this.shared = shared;
    long hash = 0;
    for (long[] row : rows) {
      for (long boundary : row) {
        hash = (hash + boundary + 1) * 0x9e3779b97f4a7c15L;
      }
    }
    this.fingerprint = hash;
  }

  private static long[] checked(long[] boundaries) {
    long[] own = boundaries.clone();
    Checks.require(
        own.length > 0 && own[0] == 0,
        "The document boundaries start with %s, but the first must be 0."
            + " Give running totals, such as 0, 3, 8 for documents of 3 and 5 tokens.",
        own.length == 0 ? "nothing" : own[0]);
    int kept = 1;
    for (int i = 1; i < own.length; i++) {
      if (own[i] < own[kept - 1]) {
        throw Checks.refusal(
            "Document boundary %d is %d, after %d, but boundaries cannot fall."
                + " Give running totals, not lengths.",
            i, own[i], own[kept - 1]);
      }
      if (own[i] > own[kept - 1]) {
        own[kept++] = own[i];
      }
    }
    return Arrays.copyOf(own, kept);
  }

  public void checkFits(long batchRows, long queries, long keys) {
    Checks.require(
        queries == keys,
        "There are %d queries and %d keys, but packed documents need as many of each.",
        queries,
        keys);
    Checks.require(
        shared || rows.length >= batchRows,
        "There are documents for %d batch rows, but the batch has %d. Give boundaries for each.",
        rows.length,
        batchRows);
    for (long[] row : rows) {
      Checks.require(
          row[row.length - 1] == queries,
          "The document boundaries end at %d, but the whole sequence has %d tokens."
              + " End them at its length; padding is one more document.",
          row[row.length - 1],
          queries);
    }
  }

  public long start(long batchRow, long position) {
    long[] row = row(batchRow);
    return row[indexOf(row, position)];
  }

  public long end(long batchRow, long position) {
    long[] row = row(batchRow);
    return row[indexOf(row, position) + 1];
  }

  /** Returns the first position that shares a document with this one, in any batch row. */
  long earliestStart(long position) {
    return Arrays.stream(rows).mapToLong(row -> row[indexOf(row, position)]).min().orElse(0);
  }

  /** Returns the end of the positions that share a document with this one, in any batch row. */
  long latestEnd(long position) {
    return Arrays.stream(rows).mapToLong(row -> row[indexOf(row, position) + 1]).max().orElse(0);
  }

  public long[] row(long batchRow) {
    return rows[shared ? 0 : Math.toIntExact(batchRow)];
  }

  private static int indexOf(long[] row, long position) {
    if (position < 0 || position >= row[row.length - 1]) {
      throw new IndexOutOfBoundsException(
          "Position %d is outside the documents, which end at %d."
              .formatted(position, row[row.length - 1]));
    }
    int found = Arrays.binarySearch(row, position);
    return found >= 0 ? found : -found - 2;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Documents that
        && shared == that.shared
        && Arrays.deepEquals(rows, that.rows);
  }

  @Override
  public int hashCode() {
    return Arrays.deepHashCode(rows);
  }

  @Override
  public String toString() {
    long count = Arrays.stream(rows).mapToLong(row -> row.length - 1).sum();
    return count + " documents #" + Long.toHexString(fingerprint);
  }
}
