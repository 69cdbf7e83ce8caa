package io.github.ulysses4j.attention.cpu.kernels;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.memory.cpu.Panels;

/** The sizes of attention's tiles and strips, and of the {@link Panels} that hold them. */
public final class TileSizes {
  /**
   * The rows of a tile: a multiple of {@code GROUP}, and few enough for a panel of scores to stay
   * in the L1 cache. Other heights gain nothing on AVX2. Sums are grouped by tile, so this must
   * never depend on the number of threads.
   */
  public static final int TILE = 16 * GROUP;

  /** The most columns of a strip, which only calls with a block mask use. */
  public static final int WIDEST_STRIP = 2048;

  private TileSizes() {}

  public static int panels(int columns) {
    return Math.ceilDiv(columns, PANEL);
  }

  /** Returns the floats that a panel of this many rows takes. */
  public static int panelSize(int rows) {
    return Math.max(rows + GROUP, Math.ceilDiv(rows, LANES) * LANES) * PANEL;
  }

  /** Returns the floats that the panels of this many columns and rows take. */
  public static int stripSize(int columns, int rows) {
    return panels(columns) * panelSize(rows);
  }

  /** Returns the offset of a column's panel, among consecutive panels of this many rows. */
  public static int panelOf(int panels, int column, int rows) {
    return panels + column / PANEL * panelSize(rows);
  }
}
