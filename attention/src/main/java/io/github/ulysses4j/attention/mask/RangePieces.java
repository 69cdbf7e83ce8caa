package io.github.ulysses4j.attention.mask;

import java.util.Arrays;

/**
 * One row's key ranges in a compact form, for a GPU. A piece is consecutive queries over which each
 * of the four edges of the ranges either stays, or rises by one key for each query. A window takes
 * two pieces at any length, and ranges with no pattern take up to one for each query.
 */
final class RangePieces {
  private static final int EDGES = 4;

  /** Starts after every query. */
  private static final int SPARE_PIECE = -1 << EDGES;

  /** For each piece, 16 times its first query, plus a bit for each edge that rises. Unsigned. */
  private int[] starts = new int[8];

  /** The edges at each piece's first query. */
  private int[] edges = new int[EDGES * starts.length];

  private int count;

  /** The lowest and highest visible key, counted from its query's own position. */
  private long lowest = Long.MAX_VALUE;

  private long highest = Long.MIN_VALUE;

  RangePieces(RowMask row) {
    long[] ranges = new long[EDGES];
    for (Segment segment : row.segments()) {
      for (long query = segment.queryStart(); query < segment.queryEnd(); query++) {
        row.ranges(segment, query, ranges);
        if (count == 0 || !extend(query, ranges)) {
          add(query, ranges);
        }
        if (ranges[0] < ranges[1]) {
          long position = query + segment.band().diagonal();
          lowest = Math.min(lowest, ranges[0] - position);
          highest = Math.max(highest, Math.max(ranges[1], ranges[3]) - 1 - position);
        }
      }
    }
    resize(count);
  }

  /**
   * Adds a query to the last piece, if it fits. A piece's second query decides which edges rise.
   */
  private boolean extend(long query, long[] ranges) {
    int last = count - 1;
    long steps = query - firstQuery(last);
    int rising = 0;
    for (int i = 0; i < EDGES; i++) {
      long rise = ranges[i] - edges[EDGES * last + i];
      if (rise != 0 && rise != steps) {
        return false;
      }
      rising |= rise == 0 ? 0 : 1 << i;
    }
    if (steps == 1) {
      starts[last] |= rising;
    }
    return (starts[last] & ~SPARE_PIECE) == rising;
  }

  private void add(long query, long[] ranges) {
    if (count == starts.length) {
      resize(2 * count);
    }
    starts[count] = (int) (query << EDGES);
    for (int i = 0; i < EDGES; i++) {
      edges[EDGES * count + i] = (int) ranges[i];
    }
    count++;
  }

  private void resize(int capacity) {
    starts = Arrays.copyOf(starts, capacity);
    edges = Arrays.copyOf(edges, EDGES * capacity);
  }

  private long firstQuery(int piece) {
    return Integer.toUnsignedLong(starts[piece]) >> EDGES;
  }

  long lowest() {
    return lowest;
  }

  long highest() {
    return highest;
  }

  int count() {
    return count;
  }

  /** Returns how many pieces hold these queries, of which there must be some. */
  int countOf(Positions queries) {
    return indexOf(queries.end() - 1) + 1 - indexOf(queries.start());
  }

  /** Copies the pieces of these queries to a row of two tables, and fills it with spare pieces. */
  void copy(Positions queries, int[] toStarts, int[] toEdges, int row, int width) {
    int first = indexOf(queries.start());
    int length = countOf(queries);
    System.arraycopy(starts, first, toStarts, row * width, length);
    Arrays.fill(toStarts, row * width + length, (row + 1) * width, SPARE_PIECE);
    System.arraycopy(edges, EDGES * first, toEdges, EDGES * row * width, EDGES * length);
  }

  private int indexOf(long query) {
    int low = 0;
    for (int high = count; high - low > 1; ) {
      int middle = (low + high) >>> 1;
      if (firstQuery(middle) <= query) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }
}
