package io.github.ulysses4j.attention.cpu.scores;

import io.github.ulysses4j.attention.AttentionCall;

/**
 * The key ranges of some consecutive queries of one strip, in local keys. Range 0 of a query lies
 * before range 1, and a range that is missing is empty and lies after all keys.
 */
final class QueryRanges {
  private static final int MISSING = Integer.MAX_VALUE;

  private final AttentionCall call;
  private final long[] global = new long[4];
  private int[] edges = new int[0];
  private long start;
  private long end;

  QueryRanges(AttentionCall call) {
    this.call = call;
  }

  void forget() {
    end = start;
  }

  /** Reads the ranges of these queries, unless it holds them already. */
  void load(ScoreStrip strip, long from, long to) {
    if (from >= start && to <= end) {
      return;
    }
    start = from;
    end = to;
    if (edges.length < 4 * (to - from)) {
      edges = new int[4 * (int) (to - from)];
    }
    for (long query = from; query < to; query++) {
      strip.mask().ranges(strip.segment(), call.firstQuery() + query, global);
      for (int i = 0; i < 4; i++) {
        edges[at(query) + i] = global[i | 1] == 0 ? MISSING : (int) (global[i] - call.firstKey());
      }
    }
  }

  private int at(long query) {
    return 4 * (int) (query - start);
  }

  int first(long query, int range) {
    return edges[at(query) + 2 * range];
  }

  int end(long query, int range) {
    return edges[at(query) + 2 * range + 1];
  }

  boolean seesAny(long query, long keyStart, long keyEnd) {
    return (first(query, 0) < keyEnd && end(query, 0) > keyStart)
        || (first(query, 1) < keyEnd && end(query, 1) > keyStart);
  }

  boolean seesAll(long query, long keyStart, long keyEnd) {
    return (first(query, 0) <= keyStart && end(query, 0) >= keyEnd)
        || (first(query, 1) <= keyStart && end(query, 1) >= keyEnd);
  }
}
