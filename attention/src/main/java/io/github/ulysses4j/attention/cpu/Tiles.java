package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.internal.Checks;

/**
 * How matrices lie in a thread's {@code float[]}. The strides are constants, which lets the JIT
 * drop the bounds checks of the inner loops. There are two forms:
 *
 * <ul>
 *   <li>a <i>panel</i> is {@link #PANEL} columns, two vectors, wide; its rows are adjacent;
 *   <li>a <i>wide matrix</i> has up to 256 columns; its rows are {@link #WIDE} floats apart.
 * </ul>
 *
 * <p>A product fills {@link #GROUP} rows of a panel at once, in registers, so every matrix has
 * spare rows at its end. What is computed there is never used.
 */
final class Tiles {
  static final boolean HAS_VECTORS =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();

  static final int LANES = HAS_VECTORS ? VectorShapes.FLOATS.length() : 8;
  static final int PANEL = 2 * LANES;

  /** 16 accumulators where there are 32 vector registers, and 12 where there are 16. */
  static final int GROUP = LANES == 16 || "aarch64".equals(System.getProperty("os.arch")) ? 8 : 6;

  /** 17 cache lines, so that the rows of one column fall in different cache sets. */
  static final int WIDE = Checks.MAX_DIM + 16;

  /**
   * Rows of scores at a time: whole groups, and a panel of them stays in the first-level cache.
   * Sums are grouped by tile, so this must never depend on the number of threads.
   */
  static final int TILE = 16 * GROUP;

  private Tiles() {}

  static int panels(int columns) {
    return Math.ceilDiv(columns, PANEL);
  }

  /** Returns the floats that a panel of this many rows takes. */
  static int panelSize(int rows) {
    return (rows + GROUP) * PANEL;
  }

  /** Returns the floats that a wide matrix of one tile's rows takes. */
  static int wideSize() {
    return (TILE + GROUP) * WIDE;
  }
}
