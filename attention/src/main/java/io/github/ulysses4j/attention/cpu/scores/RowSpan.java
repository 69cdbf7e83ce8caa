package io.github.ulysses4j.attention.cpu.scores;

/** A range of rows that masks trim in place, so that no panel allocates. */
final class RowSpan {
  long start;
  long end;

  boolean isEmpty() {
    return start >= end;
  }

  void clear() {
    end = start;
  }

  void keepWithin(long from, long to) {
    start = Math.max(start, from);
    end = Math.min(end, to);
  }
}
