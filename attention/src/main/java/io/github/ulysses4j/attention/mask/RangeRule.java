package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.Checks;
import java.util.Arrays;

/**
 * Gives each query one or two ranges of keys. A rule is an immutable value, and ranks compare its
 * text. Only a {@link RangeTable} stores anything for each query.
 */
public interface RangeRule {
  /** Above any position. */
  long NO_END = Long.MAX_VALUE;

  /**
   * Writes {@code first, end, first, end}. The ranges may be empty, overlap, or pass the keys.
   *
   * @param into holds zeros beforehand
   */
  void write(long batchRow, Segment segment, long query, long[] into);

  /** Returns the number of batch rows that it describes, or 1 if it serves all. */
  default int rows() {
    return 1;
  }

  /** Returns whether it exists to show later keys, which a causal mask would hide again. */
  default boolean replacesCausalMask() {
    return false;
  }

  default void checkFits(long queries, long keys) {}

  /** Returns a query's position among the keys. */
  private static long position(Segment segment, long query) {
    return query + segment.band().diagonal();
  }

  /** Causal, except that every query sees the whole prefix. */
  record PrefixLm(LongRows lengths) implements RangeRule {
    public PrefixLm {
      for (int row = 0; row < lengths.count(); row++) {
        long length = lengths.row(row)[0];
        Checks.require(
            length >= 0,
            "The prefix of batch row %d has %d tokens, but it must have 0 or more.",
            row,
            length);
      }
    }

    @Override
    public void write(long batchRow, Segment segment, long query, long[] into) {
      into[1] = Math.max(position(segment, query) + 1, segment.origin() + lengths.row(batchRow)[0]);
    }

    @Override
    public int rows() {
      return lengths.count();
    }

    @Override
    public boolean replacesCausalMask() {
      return true;
    }

    @Override
    public void checkFits(long queries, long keys) {
      for (int row = 0; row < lengths.count(); row++) {
        Checks.require(
            lengths.row(row)[0] <= keys,
            "The prefix of batch row %d has %d tokens, but there are only %d keys.",
            row,
            lengths.row(row)[0],
            keys);
      }
    }

    @Override
    public String toString() {
      return "prefix-LM " + lengths;
    }
  }

  /** Causal, except that a query inside a span sees all of it. A row is start, end, start, end… */
  record Spans(LongRows edges) implements RangeRule {
    public Spans {
      for (int row = 0; row < edges.count(); row++) {
        long[] own = edges.row(row);
        Checks.require(
            own.length % 2 == 0,
            "The spans of batch row %d are %d numbers, but each span needs a start and an end.",
            row,
            own.length);
        for (int i = 0; i < own.length; i++) {
          long least = i == 0 ? 0 : own[i - 1];
          Checks.require(
              own[i] >= least,
              "Span %d of batch row %d %s at %d, which is before %d. Give start, end, start, end"
                  + " and so on, in rising order from 0.",
              i / 2,
              row,
              i % 2 == 0 ? "starts" : "ends",
              own[i],
              least);
        }
      }
    }

    @Override
    public void write(long batchRow, Segment segment, long query, long[] into) {
      long[] row = edges.row(batchRow);
      long position = position(segment, query);
      int edge = LongRows.floorIndex(row, position);
      into[1] = edge % 2 == 0 ? row[edge + 1] : position + 1;
    }

    @Override
    public int rows() {
      return edges.count();
    }

    @Override
    public boolean replacesCausalMask() {
      return true;
    }

    @Override
    public void checkFits(long queries, long keys) {
      for (int row = 0; row < edges.count(); row++) {
        long[] own = edges.row(row);
        int outside = LongRows.floorIndex(own, keys) + 1;
        if (outside < own.length) {
          throw Checks.refusal(
              "Span %d of batch row %d ends at %d, but there are only %d keys.",
              outside / 2, row, own[outside | 1], keys);
        }
      }
    }

    @Override
    public String toString() {
      return "bidirectional spans " + edges;
    }
  }

  /** A query sees its own chunk. */
  record Chunks(long size) implements RangeRule {
    public Chunks {
      Checks.require(size >= 1, "A chunk has %d tokens, but it must have 1 or more.", size);
      size = Math.min(size, Band.FAR);
    }

    @Override
    public void write(long batchRow, Segment segment, long query, long[] into) {
      long position = position(segment, query);
      into[0] = position - Math.floorMod(position - segment.origin(), size);
      into[1] = into[0] + size;
    }

    @Override
    public String toString() {
      return "chunks of " + size;
    }
  }

  /** A query sees the first part of its row, and its own part. */
  record SharedPrefix(LongRows boundaries) implements RangeRule {
    public static SharedPrefix of(long[][] boundaries) {
      return new SharedPrefix(
          new LongRows(
              Arrays.stream(boundaries)
                  .map(row -> Documents.checked("prefix and answer", row))
                  .toArray(long[][]::new)));
    }

    @Override
    public void write(long batchRow, Segment segment, long query, long[] into) {
      long[] row = boundaries.row(batchRow);
      int part = LongRows.floorIndex(row, position(segment, query));
      if (part >= 0 && part + 1 < row.length) {
        into[1] = row[1];
        into[2] = row[part];
        into[3] = row[part + 1];
      }
    }

    @Override
    public int rows() {
      return boundaries.count();
    }

    @Override
    public void checkFits(long queries, long keys) {
      for (int row = 0; row < boundaries.count(); row++) {
        long[] own = boundaries.row(row);
        Checks.require(
            own[own.length - 1] == keys,
            "The answers of batch row %d end at %d, but there are %d keys."
                + " End the boundaries at that length; padding is one more answer.",
            row,
            own[own.length - 1],
            keys);
      }
    }

    @Override
    public String toString() {
      return "shared prefix " + boundaries;
    }
  }

  /** A query sees the first tokens, and everything from {@code left} before itself on. */
  record FirstTokensAndWindow(long tokens, long left) implements RangeRule {
    public FirstTokensAndWindow {
      Checks.require(
          tokens >= 0 && left >= 0,
          "There are %d first tokens and a window of %d, but both must be 0 or more.",
          tokens,
          left);
      tokens = Math.min(tokens, Band.FAR);
      left = Math.min(left, Band.FAR);
    }

    @Override
    public void write(long batchRow, Segment segment, long query, long[] into) {
      into[1] = segment.origin() + tokens;
      into[2] = position(segment, query) - left;
      into[3] = NO_END;
    }

    @Override
    public String toString() {
      return tokens + " first tokens and a window of " + left;
    }
  }
}
