package io.github.ulysses4j.memory.internal;

/** A condition on several rows of bits, such as one row from each rank. */
public enum RowConstraint {
  /** Every row equals the first. */
  EQUAL,
  /** No bit is set in two rows. */
  DISJOINT
}
