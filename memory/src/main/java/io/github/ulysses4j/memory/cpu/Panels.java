package io.github.ulysses4j.memory.cpu;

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
public final class Panels {
  public static final boolean HAS_VECTORS =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();

  public static final int LANES = HAS_VECTORS ? VectorShapes.FLOATS.length() : 8;
  public static final int PANEL = 2 * LANES;

  /** 16 accumulators where there are 32 vector registers, and 12 where there are 16. */
  public static final int GROUP =
      LANES == 16 || "aarch64".equals(System.getProperty("os.arch")) ? 8 : 6;

  /** The most columns of a wide matrix. */
  public static final int WIDEST = 256;

  /** 17 cache lines, so that the rows of one column fall in different cache sets. */
  public static final int WIDE = WIDEST + 16;

  private Panels() {}
}
