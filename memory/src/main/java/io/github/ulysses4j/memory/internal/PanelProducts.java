package io.github.ulysses4j.memory.internal;

/**
 * The two innermost products, of matmul and of attention. Arguments of type {@code int} that name a
 * matrix are offsets into {@code w}, in the forms of {@link Panels}; the destination comes first.
 *
 * <p>The vector and scalar implementations do the same operations in the same order, so they give
 * the same bits, and either may run at any time.
 */
public interface PanelProducts {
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
}
