package io.github.ulysses4j.attention.cpu;

/**
 * All the arithmetic on tiles. Arguments of type {@code int} that name a matrix are offsets into
 * {@code w}, in the forms of {@link Tiles}; the destination comes first.
 *
 * <p>The vector and scalar implementations do the same operations in the same order, so they give
 * the same bits, and either may run at any time.
 */
interface PanelKernels {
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

  /** Writes each column's largest score to the row {@code maxima}. NaN is passed over. */
  void columnMaxima(float[] w, int maxima, int scores, int rows);

  /** Replaces each score with 2^((score - shift) * toLog2), and writes each column's sum. */
  void exponentiate(float[] w, int sums, int scores, int rows, int shifts, float toLog2);

  /**
   * Turns scores S into P = exp(S * unit - lse), and dP into dS = P * (dP - delta). It also writes
   * dS into the wide matrix {@code wide}. {@code lse} and {@code delta} hold one float for each
   * row.
   */
  void softmaxGradient(
      float[] w, int scores, int dp, int wide, int rows, int lse, int delta, float unit);

  /** Replaces each score with cap * tanh(score * inner), and writes 1 - tanh² to {@code slopes}. */
  void softcap(float[] w, int scores, int slopes, int rows, float inner, float cap);

  /** Replaces each score with score * scale - slope * |distance + column - row|. */
  void bias(float[] w, int scores, int rows, float scale, float slope, float distance);

  /**
   * Writes the dropout factors of a panel. A word is its low half in {@code words}, and its high
   * half {@link DropoutWords#HIGH} places on.
   */
  void dropoutFactors(
      float[] w, int factors, int rows, int[] words, int column, int row, int least, float kept);

  /** Multiplies one panel by another, element by element. */
  void scale(float[] w, int target, int factors, int rows);
}
