package io.github.ulysses4j.memory.layout;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/**
 * The offsets that some strides add up to, each stride taken a bounded number of times. Two views
 * share an element if the distance between their first elements is such an offset.
 */
public final class StrideSumSearch {
  /** Views of one tensor take a few steps. Only unrelated strides can take this many. */
  private static final int MOST_STEPS = 1 << 20;

  private record Term(long stride, long fewest, long most) {}

  /** The range of the sums of some terms, and a number that divides them all. */
  private record Bounds(long least, long greatest, long divisor) {}

  private final List<Term> given = new ArrayList<>();
  private final List<Term> terms = new ArrayList<>();

  /** Entry {@code i} is that of the first {@code i} terms. */
  private final List<Bounds> bounds = new ArrayList<>();

  private int steps;

  /** Lets a sum hold the stride from {@code fewest} to {@code most} times. */
  public void add(long stride, long fewest, long most) {
    if (stride > 0 && (fewest != 0 || most != 0)) {
      given.add(new Term(stride, fewest, most));
    }
  }

  /**
   * Returns whether some sum lies from {@code low} to {@code high}. It also returns true if the
   * search takes too long. Call it once.
   */
  public boolean reach(long low, long high) {
    given.sort(Comparator.comparingLong(Term::stride));
    given.forEach(this::join);
    bounds.add(new Bounds(0, 0, 0));
    for (Term term : terms) {
      Bounds before = bounds.getLast();
      bounds.add(
          new Bounds(
              before.least + term.stride * term.fewest,
              before.greatest + term.stride * term.most,
              gcd(before.divisor, term.stride)));
    }
    return search(terms.size(), low, high);
  }

  /** A stride that carries on a smaller one without a gap only lengthens that one's range. */
  private void join(Term term) {
    for (int i = 0; i < terms.size(); i++) {
      Term small = terms.get(i);
      long times = term.stride / small.stride;
      if (term.stride % small.stride == 0 && times <= small.most - small.fewest + 1) {
        long fewest = small.fewest + times * term.fewest;
        terms.set(i, new Term(small.stride, fewest, small.most + times * term.most));
        return;
      }
    }
    terms.add(term);
  }

  /** Tries each count of the largest stride that leaves the smaller ones a chance. */
  private boolean search(int count, long low, long high) {
    if (count == 0) {
      return low <= 0 && high >= 0;
    }
    long divisor = bounds.get(count).divisor;
    if (Math.ceilDiv(low, divisor) > Math.floorDiv(high, divisor)) {
      return false;
    }
    Term term = terms.get(count - 1);
    Bounds rest = bounds.get(count - 1);
    long first = Math.max(term.fewest, Math.ceilDiv(low - rest.greatest, term.stride));
    long last = Math.min(term.most, Math.floorDiv(high - rest.least, term.stride));
    for (long times = first; times <= last; times++) {
      long taken = times * term.stride;
      if (++steps > MOST_STEPS || search(count - 1, low - taken, high - taken)) {
        return true;
      }
    }
    return false;
  }

  private static long gcd(long a, long b) {
    return b == 0 ? a : gcd(b, a % b);
  }
}
