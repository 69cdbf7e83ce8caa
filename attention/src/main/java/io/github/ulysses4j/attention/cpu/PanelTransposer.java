package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.cpu.kernels.WideTile;
import io.github.ulysses4j.attention.cpu.scores.ScoreStrip;
import io.github.ulysses4j.attention.cpu.scores.TokenHoles;
import io.github.ulysses4j.memory.cpu.Workspace;

/**
 * Transposes a strip's tokens between the rows of a tensor and the columns of panels. It moves one
 * panel at a time: the rows of one head map to few cache sets, so the rows of a whole strip would
 * evict each other.
 */
final class PanelTransposer {
  /** The tokens of the panel that was moved last. */
  final WideTile tokens;

  private final WideTile old;

  PanelTransposer(int dim, PanelKernels kernels, Workspace workspace) {
    tokens = new WideTile(PANEL, dim, kernels, workspace);
    old = new WideTile(PANEL, dim, kernels, workspace);
  }

  /** Packs the panel that starts at this column of the strip, padded with columns of 0. */
  void pack(float[] w, int panels, HeadRows rows, TokenHoles holes, ScoreStrip strip, int column) {
    long start = strip.start() + column;
    int count = strip.columnsOfPanel(column);
    tokens.pack(w, rows, start, count);
    holes.clearIn(w, tokens, start, count);
    tokens.clear(w, count, PANEL);
    tokens.toPanel(w, TileSizes.panelOf(panels, column, tokens.dim));
  }

  /** Transposes a panel, times a factor, into {@link #tokens}. This may overwrite the panel. */
  void toRows(float[] w, int panels, int column, float factor) {
    tokens.fromPanel(w, TileSizes.panelOf(panels, column, tokens.dim), factor);
  }

  /** Writes {@link #tokens} to the panel's tokens in the tensor, or adds it to them. */
  void write(float[] w, HeadRows rows, ScoreStrip strip, int column, boolean add) {
    long start = strip.start() + column;
    int count = strip.columnsOfPanel(column);
    if (add) {
      old.pack(w, rows, start, count);
      tokens.addScaled(w, old, count, 1);
    } else {
      rows.prefetch(start, count);
    }
    tokens.unpack(w, rows, start, count);
  }

  /** Writes zeros to all the strip's tokens in the tensor. */
  void writeZeros(float[] w, HeadRows rows, ScoreStrip strip) {
    tokens.clear(w, 0, PANEL);
    for (int column = 0; column < strip.columns(); column += PANEL) {
      write(w, rows, strip, column, false);
    }
  }
}
