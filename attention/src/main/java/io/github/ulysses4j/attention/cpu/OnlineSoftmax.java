package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.attention.cpu.kernels.Exp2;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.cpu.kernels.WideTile;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;

/** The online softmax: each query's running maximum and sum, updated for every tile of keys. */
final class OnlineSoftmax {
  /** One row of factors, by which to scale each query's earlier output after {@link #absorb}. */
  final int rescale;

  private final PanelKernels kernels;
  private final float deferredScale;
  private final int maxima;
  private final int sums;
  private final int shifts;
  private final int tileResults;

  OnlineSoftmax(PanelKernels kernels, float deferredScale, int width, Workspace workspace) {
    this.kernels = kernels;
    this.deferredScale = deferredScale;
    maxima = workspace.reserve(width);
    sums = workspace.reserve(width);
    rescale = workspace.reserve(PANEL);
    shifts = workspace.reserve(PANEL);
    tileResults = workspace.reserve(PANEL);
  }

  void reset(float[] w, int columns) {
    int padded = TileSizes.panels(columns) * PANEL;
    Arrays.fill(w, maxima, maxima + padded, Float.NEGATIVE_INFINITY);
    Arrays.fill(w, sums, sums + padded, 0);
  }

  /** Updates each query's maximum and sum, and replaces each score with exp(score − maximum). */
  void absorb(float[] w, int scores, int rows, int column) {
    float toLog2 = deferredScale * Exp2.LOG2_E;
    kernels.columnMaxima(w, tileResults, scores, rows);
    for (int i = 0; i < PANEL; i++) {
      float max = w[maxima + column + i];
      w[rescale + i] = 1;
      if (w[tileResults + i] > max) {
        w[rescale + i] = Exp2.of(max - w[tileResults + i], toLog2);
        max = w[tileResults + i];
        w[maxima + column + i] = max;
      }
      // A query that has seen no key is shifted by 0, since −∞ − (−∞) would be NaN.
      w[shifts + i] = max == Float.NEGATIVE_INFINITY ? 0 : max;
    }
    kernels.exponentiate(w, tileResults, scores, rows, shifts, toLog2);
    for (int i = 0; i < PANEL; i++) {
      w[sums + column + i] = Math.fma(w[sums + column + i], w[rescale + i], w[tileResults + i]);
    }
  }

  /** Divides a query's output by its sum plus the sink's weight (no sink: −∞). Returns the lse. */
  float finish(float[] w, int column, float sink, WideTile out, int row) {
    float sum = w[sums + column];
    if (sum == 0) {
      out.clear(w, row, row + 1);
      return sink;
    }
    float max = w[maxima + column] * deferredScale;
    double lse = max + StrictMath.log(sum);
    float denominator = sum;
    if (sink != Float.NEGATIVE_INFINITY) {
      lse = Math.max(lse, sink) + StrictMath.log1p(StrictMath.exp(-Math.abs(lse - sink)));
      denominator = (float) (sum + StrictMath.exp((double) sink - max));
    }
    out.divide(w, row, denominator);
    return (float) lse;
  }
}
