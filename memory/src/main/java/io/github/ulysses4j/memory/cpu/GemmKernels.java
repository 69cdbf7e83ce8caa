package io.github.ulysses4j.memory.cpu;

/**
 * The two micro-kernels of matmul and attention, and the transposes that pack their operands. All
 * matrices are in the thread's workspace array {@code w}, in the forms of {@link Panels}. An {@code
 * int} argument that names a matrix is its offset in {@code w}, and the destination comes first.
 *
 * <p>The vector and scalar implementations do the same operations in the same order, so they give
 * the same bits, and either may run at any time.
 */
public interface GemmKernels {
  /**
   * C = A·B, or C += A·B, for one group of rows. A is wide, {@code [GROUP, depth]}, and B is a
   * panel of {@code depth} rows. C has a panel's width and its own row stride.
   */
  void multiply(float[] w, int c, int cStride, int a, int b, int depth, boolean add);

  /**
   * C = C * rescale + Aᵀ·B, for one group of rows. A is wide, {@code [depth, GROUP]}; B and C are
   * panels, and {@code rescale} is one row.
   */
  void multiplyTransposed(float[] w, int c, int rescale, int a, int b, int depth);

  /**
   * Turns {@code PANEL} rows of a wide matrix into the columns of a panel of {@code depth} rows. It
   * may write further rows, up to a multiple of {@code LANES}.
   */
  void toPanel(float[] w, int panel, int wide, int depth);

  /** The reverse of {@link #toPanel}, times a factor. It may overwrite the panel. */
  void toWide(float[] w, int wide, int panel, int depth, float factor);
}
