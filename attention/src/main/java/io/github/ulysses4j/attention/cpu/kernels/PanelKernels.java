package io.github.ulysses4j.attention.cpu.kernels;

import io.github.ulysses4j.memory.cpu.GemmKernels;

/** All the arithmetic on tiles. Arguments follow the conventions of {@link GemmKernels}. */
public interface PanelKernels extends GemmKernels {
  /** In {@link #dropoutFactors}, the distance from a word's low half to its high half. */
  int HIGH_HALVES = TileSizes.WIDEST_STRIP + TileSizes.TILE;

  /** Writes each column's largest score to the row {@code maxima}, ignoring NaN. */
  void columnMaxima(float[] w, int maxima, int scores, int rows);

  /** Replaces each score with 2^((score - shift) * toLog2), and writes each column's sum. */
  void exponentiate(float[] w, int sums, int scores, int rows, int shifts, float toLog2);

  /**
   * Replaces the scores S with P = exp(S * scale - lse), and dP with dS = P * (dP - delta). It also
   * writes dS to the wide matrix {@code wide}. {@code lse} and {@code delta} hold one float a row.
   */
  void softmaxGradient(
      float[] w, int scores, int dp, int wide, int rows, int lse, int delta, float scale);

  /** Replaces each score with cap * tanh(score * inner), and writes the derivatives 1 - tanh². */
  void softcap(float[] w, int scores, int derivatives, int rows, float inner, float cap);

  /** ALiBi: replaces each score with score * scale - slope * |distance + column - row|. */
  void alibi(float[] w, int scores, int rows, float scale, float slope, float distance);

  /**
   * target = target * scale + source, row by row, over a panel's width. Each side has its own row
   * stride, which may be 0.
   */
  void scaleAndAdd(
      float[] w, int target, int targetStride, float scale, int source, int sourceStride, int rows);

  /**
   * panel = wideᵀ, bit for bit, or panel = panel * scale + wideᵀ. The wide matrix has {@code PANEL}
   * rows. This and the next two kernels may change up to three more rows of the panel.
   */
  void transpose(float[] w, int panel, int wide, int rows, boolean add, float scale);

  /** As {@link #scaleAndAdd}, from a panel of words that each hold the bf16 terms of two rows. */
  void scaleAndAddPairs(float[] w, int scores, float scale, int words, int rows);

  /** Adds −∞ where a flag is 0, from a panel of words that each hold the flags of four rows. */
  void hideByFlags(float[] w, int scores, int words, int rows);

  /**
   * Writes the dropout factor of each weight of a panel: 0 if its random number is below {@code
   * threshold}, and otherwise {@code kept}. {@code column} and {@code row} index {@code words},
   * which holds the low half of each 64-bit word there and the high half {@link #HIGH_HALVES}
   * places later.
   */
  void dropoutFactors(
      float[] w, int into, int rows, int[] words, int column, int row, int threshold, float kept);

  /** target += source * factor, on wide matrices. Columns are rounded up to whole vectors. */
  void addScaled(float[] w, int target, int source, int rows, int columns, float factor);

  /** Divides one row of a wide matrix. {@code columns} is rounded up to whole vectors. */
  void divide(float[] w, int row, int columns, float divisor);

  /** Multiplies one panel by another, element by element. */
  void scale(float[] w, int target, int factors, int rows);
}
