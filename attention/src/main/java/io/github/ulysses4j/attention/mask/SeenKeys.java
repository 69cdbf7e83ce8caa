package io.github.ulysses4j.attention.mask;

import java.util.List;

/**
 * A summary of one row's key ranges, so that questions about many queries need not read each one.
 * For each block of queries it holds the hull of their first ranges, and that of their second ones.
 */
final class SeenKeys {
  private static final int BLOCK = 128;

  private final RowMask row;
  private final int[] hulls;

  /** The row needs only its segments so far. */
  SeenKeys(RowMask row, long queries) {
    this.row = row;
    hulls = new int[4 * (int) Math.ceilDiv(queries, BLOCK)];
    for (int block = 0; block < hulls.length / 4; block++) {
      addHulls((long) block * BLOCK, (block + 1L) * BLOCK, hulls, 4 * block);
    }
  }

  /** Widens the two hulls at an offset to the ranges of these queries. */
  private void addHulls(long start, long end, int[] into, int at) {
    long[] ranges = new long[4];
    for (Segment segment : row.realSegments(start, end)) {
      long last = Math.min(end, segment.queryEnd());
      for (long query = Math.max(start, segment.queryStart()); query < last; query++) {
        row.ranges(segment, query, ranges);
        for (int i = 0; i < 4 && ranges[i] < ranges[i + 1]; i += 2) {
          boolean isFirst = into[at + i + 1] == 0;
          into[at + i] = (int) (isFirst ? ranges[i] : Math.min(into[at + i], ranges[i]));
          into[at + i + 1] = (int) Math.max(into[at + i + 1], ranges[i + 1]);
        }
      }
    }
  }

  void addKeysSeenBy(long start, long end, List<Positions> seen) {
    Positions[] open = {Positions.NONE, Positions.NONE};
    for (long from = start, to; from < end; from = to) {
      to = Math.min(end, (from / BLOCK + 1) * BLOCK);
      boolean isWhole = to - from == BLOCK;
      int[] source = isWhole ? hulls : new int[4];
      int at = isWhole ? 4 * (int) (from / BLOCK) : 0;
      if (!isWhole) {
        addHulls(from, to, source, at);
      }
      for (int i = 0; i < open.length; i++) {
        var next = new Positions(source[at + 2 * i], source[at + 2 * i + 1]);
        if (!next.isEmpty() && (next.start() > open[i].end() || next.end() < open[i].start())) {
          seen.add(open[i]);
          open[i] = Positions.NONE;
        }
        open[i] = open[i].hull(next);
      }
    }
    seen.addAll(List.of(open));
  }

  /** Cuts the blocks that see none of these keys off both ends of a range of queries. */
  Positions trim(Positions queries, long keyStart, long keyEnd) {
    long start = queries.start();
    long end = queries.end();
    while (start < end && !sees(start / BLOCK, keyStart, keyEnd)) {
      start = (start / BLOCK + 1) * BLOCK;
    }
    while (start < end && !sees((end - 1) / BLOCK, keyStart, keyEnd)) {
      end = (end - 1) / BLOCK * BLOCK;
    }
    return new Positions(start, end);
  }

  private boolean sees(long block, long keyStart, long keyEnd) {
    int at = 4 * (int) block;
    return (hulls[at] < keyEnd && hulls[at + 1] > keyStart)
        || (hulls[at + 2] < keyEnd && hulls[at + 3] > keyStart);
  }
}
