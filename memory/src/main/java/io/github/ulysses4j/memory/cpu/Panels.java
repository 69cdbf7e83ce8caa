package io.github.ulysses4j.memory.cpu;

/**
 * The layouts of matrices in a thread's workspace array. The strides are constants, which lets the
 * JIT drop the bounds checks of the inner loops. There are two forms:
 *
 * <ul>
 *   <li>a <i>panel</i> is {@link #PANEL} columns (two vectors) wide, with no gap between its rows;
 *   <li>a <i>wide matrix</i> has up to 256 columns, and its rows are {@link #WIDE} floats apart.
 * </ul>
 *
 * <p>A micro-kernel computes {@link #GROUP} rows of a panel at once, in registers, so every matrix
 * needs padding rows at its end. The values computed there are never used.
 */
public final class Panels {
  public static final boolean HAS_VECTORS =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();

  public static final int LANES = HAS_VECTORS ? VectorShapes.FLOATS.length() : 8;
  public static final int PANEL = 2 * LANES;

  /**
   * The rows that a micro-kernel computes at once. Each row takes two accumulators, so this uses 16
   * of 32 vector registers, or 12 of 16.
   */
  public static final int GROUP =
      LANES == 16 || "aarch64".equals(System.getProperty("os.arch")) ? 8 : 6;

  /** The most columns of a wide matrix. */
  public static final int WIDEST = 256;

  /**
   * The row stride of a wide matrix. It is 17 cache lines, so that the elements of one column fall
   * in different cache sets.
   */
  public static final int WIDE = WIDEST + 16;

  private Panels() {}
}
