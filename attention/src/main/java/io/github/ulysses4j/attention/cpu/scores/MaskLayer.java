package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import java.util.Arrays;

/** One of the masks that a {@link TileMask} combines. An instance is for one thread. */
interface MaskLayer {
  /** Starts a strip, which the following calls are about. */
  default void begin(ScoreStrip strip) {}

  /** Cuts rows that none of these columns sees off both ends of a span, which is not empty. */
  void trim(RowSpan span, int head, long column, int columns);

  /** Sets the hidden scores of a panel to −∞. */
  void hide(float[] w, int scores, int head, long column, int columns, long row, int rows);

  /** Hides the columns between two bounds, which may lie outside the panel, in one of its rows. */
  static void hideInRow(float[] w, int scores, int row, long from, long to) {
    int start = scores + row * PANEL;
    int first = Math.clamp(from, 0, PANEL);
    Arrays.fill(w, start + first, start + Math.clamp(to, first, PANEL), Float.NEGATIVE_INFINITY);
  }

  /** As {@link #hideInRow}, for one column of a panel of this many rows. */
  static void hideInColumn(float[] w, int scores, int rows, int column, long from, long to) {
    int end = Math.clamp(to, 0, rows);
    for (int row = Math.clamp(from, 0, rows); row < end; row++) {
      w[scores + row * PANEL + column] = Float.NEGATIVE_INFINITY;
    }
  }
}
