package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.TokenRange;

/** The positions from {@code start} to before {@code end}. There are none if it is not above. */
public record Positions(long start, long end) {
  public static final Positions NONE = new Positions(0, 0);

  public boolean isEmpty() {
    return start >= end;
  }

  public Positions within(long from, long to) {
    return new Positions(Math.max(start, from), Math.min(end, to));
  }

  /** Returns the smallest range that holds both. */
  public Positions hull(Positions other) {
    if (isEmpty() || other.isEmpty()) {
      return isEmpty() ? other : this;
    }
    return new Positions(Math.min(start, other.start), Math.max(end, other.end));
  }

  public TokenRange of(TokenRange chunk) {
    return chunk.within(start, end);
  }
}
