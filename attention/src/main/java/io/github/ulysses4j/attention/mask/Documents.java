package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.Checks;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * The boundaries of packed documents (varlen attention's {@code cu_seqlens}) among the queries and
 * among the keys. Documents that are empty on both sides are dropped.
 *
 * @param shared whether one row of boundaries serves all batch rows
 */
public record Documents(LongRows queries, LongRows keys, boolean shared) {
  /** Returns documents with the same boundaries among the queries and the keys. */
  public static Documents of(long[][] boundaries, boolean shared) {
    var rows =
        new LongRows(
            Arrays.stream(boundaries)
                .map(row -> checked("document", row))
                .map(row -> withoutEmpty(row, row))
                .toArray(long[][]::new));
    return new Documents(rows, rows, shared);
  }

  /** Returns documents whose numbers of queries and keys may differ, for all batch rows. */
  public static Documents of(long[] queryBoundaries, long[] keyBoundaries) {
    long[] queries = checked("query", queryBoundaries);
    long[] keys = checked("key", keyBoundaries);
    Checks.require(
        queries.length == keys.length,
        "There are %d query boundaries and %d key boundaries, but each document needs both."
            + " Repeat a boundary for a document with no tokens on one side.",
        queries.length,
        keys.length);
    return new Documents(
        new LongRows(new long[][] {withoutEmpty(queries, keys)}),
        new LongRows(new long[][] {withoutEmpty(keys, queries)}),
        true);
  }

  /** Returns a copy of boundaries that start at 0 and never fall. */
  static long[] checked(String kind, long[] boundaries) {
    long[] own = boundaries.clone();
    Checks.require(
        own.length > 0 && own[0] == 0,
        "The %s boundaries start with %s, but the first must be 0."
            + " Give running totals, such as 0, 3, 8 for documents of 3 and 5 tokens.",
        kind,
        own.length == 0 ? "nothing" : own[0]);
    for (int i = 1; i < own.length; i++) {
      if (own[i] < own[i - 1]) {
        throw Checks.refusal(
            "%s boundary %d is %d, after %d, but boundaries cannot fall."
                + " Give running totals, not lengths.",
            Character.toUpperCase(kind.charAt(0)) + kind.substring(1), i, own[i], own[i - 1]);
      }
    }
    return own;
  }

  private static long[] withoutEmpty(long[] own, long[] other) {
    return IntStream.range(0, own.length)
        .filter(i -> i == 0 || own[i] > own[i - 1] || other[i] > other[i - 1])
        .mapToLong(i -> own[i])
        .toArray();
  }

  /** Returns whether the queries and the keys have the same boundaries. */
  public boolean isSquare() {
    return queries.equals(keys);
  }

  void checkFits(long batchRows, long queryLength, long keyLength) {
    Checks.require(
        queryLength == keyLength || !isSquare(),
        "There are %d queries and %d keys, but packed documents need as many of each."
            + " Or give boundaries for the queries and for the keys.",
        queryLength,
        keyLength);
    Checks.require(
        shared || queries.count() >= batchRows,
        "There are documents for %d batch rows, but the batch has %d. Give boundaries for each.",
        queries.count(),
        batchRows);
    checkEnds(isSquare() ? "document" : "query", queries, queryLength);
    checkEnds("key", keys, keyLength);
  }

  static void checkEnds(String kind, LongRows rows, long length) {
    for (int i = 0; i < rows.count(); i++) {
      long[] row = rows.row(i);
      Checks.require(
          row[row.length - 1] == length,
          "The %s boundaries end at %d, but the whole sequence has %d tokens."
              + " End them at its length; padding is one more document.",
          kind,
          row[row.length - 1],
          length);
    }
  }

  /** Returns a row's boundaries, which must not be changed. The documents must be square. */
  public long[] row(long batchRow) {
    if (!isSquare()) {
      throw new IllegalStateException(
          "These documents have other boundaries among the keys than among the queries."
              + " Ask AttentionCall.isVisible which keys a query sees.");
    }
    if (!shared && batchRow >= queries.count()) {
      throw new IndexOutOfBoundsException(
          "There are documents for %d batch rows, so there are none for row %d."
              .formatted(queries.count(), batchRow));
    }
    return queries.row(batchRow);
  }

  /** Returns the document that holds a position. The documents must be square. */
  public Positions around(long batchRow, long position) {
    long[] row = row(batchRow);
    if (position < 0 || position >= row[row.length - 1]) {
      throw new IndexOutOfBoundsException(
          "Position %d is outside the documents, which end at %d."
              .formatted(position, row[row.length - 1]));
    }
    int index = LongRows.floorIndex(row, position);
    return new Positions(row[index], row[index + 1]);
  }

  @Override
  public String toString() {
    long count = IntStream.range(0, queries.count()).mapToLong(i -> keys.row(i).length - 1).sum();
    return count + " documents " + queries + (isSquare() ? "" : " over keys " + keys);
  }
}
