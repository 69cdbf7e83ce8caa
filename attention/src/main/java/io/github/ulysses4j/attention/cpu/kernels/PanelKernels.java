package io.github.ulysses4j.attention.cpu.kernels;

import io.github.ulysses4j.memory.cpu.PanelProducts;

/** All the arithmetic on tiles, under the conventions of {@link PanelProducts}. */
public interface PanelKernels extends PanelProducts {
  /** In {@link #dropoutFactors}, the distance from a word's low half to its high half. */
  int HIGH_HALVES = TileSizes.WIDEST_STRIP + TileSizes.TILE;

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
   * Writes the dropout factor of each weight of a panel: 0 if its random number is below {@code
   * least}, and otherwise {@code kept}. {@code column} and {@code row} index {@code words}, which
   * holds the low half of each 64-bit word there and the high half {@link #HIGH_HALVES} places
   * later.
   */
  void dropoutFactors(
      float[] w, int factors, int rows, int[] words, int column, int row, int least, float kept);

  /** Adds one wide matrix, times a factor, to another. Columns are taken in whole vectors. */
  void addScaled(float[] w, int target, int source, int rows, int columns, float factor);

  /** Divides a row of a wide matrix. Columns are taken in whole vectors. */
  void divide(float[] w, int row, int columns, float divisor);

  /** Multiplies one panel by another, element by element. */
  void scale(float[] w, int target, int factors, int rows);
}
