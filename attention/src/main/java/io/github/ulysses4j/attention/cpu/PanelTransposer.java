package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;

/**
 * Moves a strip's tokens between a tensor's rows and the columns of its panels. It takes a panel at
 * a time: the rows of one head share few cache sets, so a whole strip of them would evict itself.
 */
final class PanelTransposer {
  /** The last panel's tokens, as a wide matrix. */
  final int staged;

  private final int old;
  private final PanelKernels kernels;

  PanelTransposer(PanelKernels kernels, Workspace workspace) {
    this.kernels = kernels;
    staged = workspace.reserve(PANEL * WIDE);
    old = workspace.reserve(PANEL * WIDE);
  }

  /** Packs the panel that starts at this column of the strip. Its spare columns are 0. */
  void pack(float[] w, int panels, HeadRows rows, ScoreStrip strip, int column) {
    int count = strip.columnsOfPanel(column);
    rows.packWide(w, staged, strip.start() + column, count);
    Arrays.fill(w, staged + count * WIDE, staged + PANEL * WIDE, 0);
    kernels.toPanel(w, TileSizes.panelOf(panels, column, rows.dim), staged, rows.dim);
  }

  /** Turns a panel, which is then spoilt, into the {@link #staged} rows, times a factor. */
  void stage(float[] w, int panels, int dim, int column, float factor) {
    kernels.toWide(w, staged, TileSizes.panelOf(panels, column, dim), dim, factor);
  }

  /** Writes the staged rows to their tokens, or adds them to what is there. */
  void write(float[] w, HeadRows rows, ScoreStrip strip, int column, boolean add) {
    long start = strip.start() + column;
    int count = strip.columnsOfPanel(column);
    if (add) {
      rows.packWide(w, old, start, count);
      kernels.addScaled(w, staged, old, count, rows.dim, 1);
    } else {
      rows.fetch(start, count);
    }
    rows.unpackWide(w, staged, start, count);
  }
}
