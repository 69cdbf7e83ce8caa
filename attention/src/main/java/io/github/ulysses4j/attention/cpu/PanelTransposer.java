package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;

/**
 * Transposes a strip's tokens between the rows of a tensor and the columns of panels. It moves one
 * panel at a time: the rows of one head map to few cache sets, so the rows of a whole strip would
 * evict each other.
 */
final class PanelTransposer {
  /** The tokens of the panel that was moved last, as the rows of a wide matrix. */
  final int rowBuffer;

  private final int old;
  private final PanelKernels kernels;

  PanelTransposer(PanelKernels kernels, Workspace workspace) {
    this.kernels = kernels;
    rowBuffer = workspace.reserve(PANEL * WIDE);
    old = workspace.reserve(PANEL * WIDE);
  }

  /** Packs the panel that starts at this column of the strip, padded with columns of 0. */
  void pack(float[] w, int panels, HeadRows rows, ScoreStrip strip, int column) {
    int count = strip.columnsOfPanel(column);
    rows.packWide(w, rowBuffer, strip.start() + column, count);
    Arrays.fill(w, rowBuffer + count * WIDE, rowBuffer + PANEL * WIDE, 0);
    kernels.toPanel(w, TileSizes.panelOf(panels, column, rows.dim), rowBuffer, rows.dim);
  }

  /** Transposes a panel, times a factor, into {@link #rowBuffer}. This may overwrite the panel. */
  void toRows(float[] w, int panels, int dim, int column, float factor) {
    kernels.toWide(w, rowBuffer, TileSizes.panelOf(panels, column, dim), dim, factor);
  }

  /** Writes {@link #rowBuffer} to the panel's tokens in the tensor, or adds it to them. */
  void write(float[] w, HeadRows rows, ScoreStrip strip, int column, boolean add) {
    long start = strip.start() + column;
    int count = strip.columnsOfPanel(column);
    if (add) {
      rows.packWide(w, old, start, count);
      kernels.addScaled(w, rowBuffer, old, count, rows.dim, 1);
    } else {
      rows.prefetch(start, count);
    }
    rows.unpackWide(w, rowBuffer, start, count);
  }
}
