package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.Checks;

/**
 * The batch rows that a mask must describe.
 *
 * @param isWhole false for a call on the rows of a larger batch, of which this many are known
 */
public record BatchRows(long count, boolean isWhole) {
  /** Refuses a mask with this many rows, unless it has one for all, or one for each. */
  void check(String name, long rows) {
    Checks.require(
        rows == 1 || (isWhole ? rows == count : rows >= count),
        "Axis 0 of %s has %d rows, but the batch has %s%d. Give one for each batch row, or one for"
            + " all.",
        name,
        rows,
        isWhole ? "" : "at least ",
        count);
  }
}
