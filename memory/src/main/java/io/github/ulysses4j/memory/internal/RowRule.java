package io.github.ulysses4j.memory.internal;

/** What rows of bits, such as one from each rank, must have in common. */
public enum RowRule {
  /** Every row equals the first. */
  EQUAL,
  /** No bit is set in two rows. */
  DISJOINT
}
