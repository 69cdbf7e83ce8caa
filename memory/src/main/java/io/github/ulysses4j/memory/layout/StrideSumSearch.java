package io.github.ulysses4j.memory.layout;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/**
 * Decides whether a sum of strides, each taken a bounded number of times, can fall in a given
 * range. Two views share an element if the distance between their first elements is such a sum.
 */
public final class StrideSumSearch {
  /** Views of one tensor need few search steps. Only unrelated strides can reach this limit. */
  private static final int MAX_STEPS = 1 << 20;

  private record Term(long stride, long fewest, long most) {}

  /** The least and greatest sum of some terms, and the greatest common divisor of their strides. */
  private record Bounds(long least, long greatest, long divisor) {}

  private final List<Term> given = new ArrayList<>();
  private final List<Term> terms = new ArrayList<>();

  /** Entry {@code i} holds the bounds of the first {@code i} terms. */
  private final List<Bounds> bounds = new ArrayList<>();

  private int steps;

  /** Adds a stride that a sum takes between {@code fewest} and {@code most} times. */
  public void add(long stride, long fewest, long most) {
    if (stride > 0 && (fewest != 0 || most != 0)) {
      given.add(new Term(stride, fewest, most));
    }
  }

  /**
   * Returns whether some sum is between {@code low} and {@code high}, inclusive. It also returns
   * true if the search takes too long. Call it only once.
   */
  public boolean canReach(long low, long high) {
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

  /** Adds a term, or extends a smaller stride's range if this one continues it without a gap. */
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

  /** Tries each count of the largest stride that leaves the range in reach of the smaller ones. */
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
      if (++steps > MAX_STEPS || search(count - 1, low - taken, high - taken)) {
        return true;
      }
    }
    return false;
  }

  private static long gcd(long a, long b) {
    return b == 0 ? a : gcd(b, a % b);
  }
}
