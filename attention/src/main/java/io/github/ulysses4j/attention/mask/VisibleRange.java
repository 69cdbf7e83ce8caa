package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.TokenRange;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Finds the keys that ranges of queries can see in any batch row, for the strategies. Every rank
 * gets the same answers. Masks that are tensors are left to the kernel, since they may be in GPU
 * memory.
 */
public record VisibleRange(SequenceMask mask) {
  /**
   * Key ranges can leave gaps inside a shard. To leave those out in a bounded number of pieces, a
   * range of keys is cut into this many cells, and each is trimmed by itself.
   */
  private static final int CELLS = 8;

  /** A rectangle of the score matrix. */
  public record Block(TokenRange queries, TokenRange keys) {}

  /** Returns the range without packed documents, unless other masks depend on them. */
  public VisibleRange withoutDocuments() {
    return new VisibleRange(mask.withoutPlainDocuments());
  }

  /** Returns ranges that hold all the keys that these queries see, for {@link #seenParts}. */
  public List<Positions> keysSeenBy(List<TokenRange> queries) {
    var seen = new ArrayList<Positions>();
    for (RowMask row : mask.rows()) {
      queries.forEach(range -> row.addKeysSeenBy(range.start(), range.end(), seen));
    }
    return seen;
  }

  /** Returns the part of some keys from the first that these queries see to the last. */
  public TokenRange seenSpan(TokenRange keys, TokenRange queries) {
    List<TokenRange> parts = seenParts(keys, keysSeenBy(List.of(queries)));
    return parts.isEmpty()
        ? keys.within(keys.start(), keys.start())
        : keys.within(parts.getFirst().start(), parts.getLast().end());
  }

  /**
   * Returns a few parts of a range that hold all its seen keys. They rise, and none is empty. The
   * parts for more queries hold those for fewer.
   */
  public List<TokenRange> seenParts(TokenRange keys, List<Positions> seen) {
    long cell = Math.max(1, Math.ceilDiv(keys.length(), mask.hasRanges() ? CELLS : 1));
    var hulls = new Positions[(int) Math.ceilDiv(keys.length(), cell)];
    Arrays.fill(hulls, Positions.NONE);
    for (Positions positions : seen) {
      for (int i = 0; i < hulls.length; i++) {
        long start = keys.start() + i * cell;
        hulls[i] = hulls[i].hull(positions.within(start, Math.min(keys.end(), start + cell)));
      }
    }
    var parts = new ArrayList<TokenRange>();
    for (Positions hull : hulls) {
      if (!hull.isEmpty()) {
        boolean continues = !parts.isEmpty() && parts.getLast().end() == hull.start();
        parts.add(keys.within(continues ? parts.removeLast().start() : hull.start(), hull.end()));
      }
    }
    return parts;
  }

  /** Returns blocks that hold every visible pair of these ranges, trimmed to what is visible. */
  public List<Block> blocks(List<TokenRange> queries, List<TokenRange> keys) {
    var blocks = new ArrayList<Block>();
    for (TokenRange rows : queries) {
      List<Positions> seen = keysSeenBy(List.of(rows));
      for (TokenRange columns : keys) {
        for (TokenRange part : seenParts(columns, seen)) {
          Positions seeing = Positions.NONE;
          for (RowMask row : mask.rows()) {
            seeing =
                seeing.hull(row.queriesSeeing(part.start(), part.end(), rows.start(), rows.end()));
          }
          if (!seeing.isEmpty()) {
            blocks.add(new Block(seeing.of(rows), part));
          }
        }
      }
    }
    return blocks;
  }

  /** Returns the visible pairs of a block for one head, over all batch rows. Holes count. */
  public double pairs(Block block, long batch) {
    if (mask.rows().size() == 1) {
      return (double) batch * pairs(block, mask.row(0));
    }
    double pairs = 0;
    for (long row = 0; row < batch; row++) {
      pairs += pairs(block, mask.row(row));
    }
    return pairs;
  }

  private double pairs(Block block, RowMask row) {
    double pairs = 0;
    for (Segment segment : row.realSegments(block.queries().start(), block.queries().end())) {
      TokenRange rows = block.queries().within(segment.queryStart(), segment.queryEnd());
      TokenRange keys = block.keys().within(segment.keyStart(), segment.keyEnd());
      Band band = segment.band();
      pairs +=
          mask.hasRanges()
              ? inRanges(row, segment, rows, keys)
              : below(rows, keys, band.highest() + 1) - below(rows, keys, band.lowest());
    }
    return pairs;
  }

  private static double inRanges(RowMask row, Segment segment, TokenRange rows, TokenRange keys) {
    long pairs = 0;
    long[] ranges = new long[4];
    for (long query = rows.start(); query < rows.end(); query++) {
      row.ranges(segment, query, ranges);
      pairs += keys.within(ranges[0], ranges[1]).length();
      pairs += keys.within(ranges[2], ranges[3]).length();
    }
    return (double) pairs;
  }

  /** Counts the pairs whose key is less than {@code distance} ahead of their query. */
  private static double below(TokenRange rows, TokenRange keys, long distance) {
    // Query i has first + i such keys, clamped between 0 and the number of keys.
    long first = Math.clamp(rows.start() + distance - keys.start(), -rows.length(), keys.length());
    double from = (double) Math.max(0, first);
    double to = (double) Math.clamp(first + rows.length(), 0, keys.length());
    double full = (double) Math.max(0, first + rows.length() - keys.length());
    return (to - from) * (from + to - 1) / 2 + full * (double) keys.length();
  }
}
