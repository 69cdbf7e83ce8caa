package io.github.ulysses4j.jmh.support;

/** The masks and the bias of one batch row, stated without the library, for the float64 check. */
public interface ScoreTerms {
  /** Returns what is added to a score, which is −∞ if the query does not see the key. */
  double of(int head, int query, int key);
}
