package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.memory.cpu.Panels;

/** The sizes of attention's tiles, in the forms of {@link Panels}. */
final class Tiles {
  /**
   * Rows of scores at a time: whole groups, and a panel of them stays in the first-level cache.
   * Sums are grouped by tile, so this must never depend on the number of threads.
   */
  static final int TILE = 16 * GROUP;

  private Tiles() {}

  static int panels(int columns) {
    return Math.ceilDiv(columns, PANEL);
  }

  /** Returns the floats that a panel of this many rows takes. */
  static int panelSize(int rows) {
    return Math.max(rows + GROUP, Math.ceilDiv(rows, LANES) * LANES) * PANEL;
  }

  /** Returns where a column's panel starts, among consecutive panels of this many rows. */
  static int panelOf(int panels, int column, int rows) {
    return panels + column / PANEL * panelSize(rows);
  }

  /** Returns the floats that a wide matrix of one tile's rows takes. */
  static int wideSize() {
    return (TILE + GROUP) * WIDE;
  }
}
