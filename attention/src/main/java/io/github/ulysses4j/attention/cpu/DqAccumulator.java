package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.cpu.kernels.WideTile;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;

/**
 * Computes dS K, the term that one strip of keys adds to one tile of dQ. This product sums over the
 * keys, so its lanes run along {@code dim}. One panel of dS has too few keys for the product to
 * reach full speed, so adjacent panels are first gathered in a wide matrix.
 */
final class DqAccumulator {
  /** The most keys in one product. A panel of K with this many rows fits the L1 cache. */
  private static final int KEYS_PER_PRODUCT = 128;

  private final HeadRows dq;
  private final PanelKernels kernels;
  private final int keyPanelSize;
  private final int keyPanels;
  private final int gathered;
  private final WideTile sums;

  /** dQ before the sums are added. Until then, its memory holds the gathered panels. */
  private final WideTile old;

  private int queries;
  private boolean hasSums;

  // The range of keys gathered so far, and the range of queries that see any of them.
  private int keyStart;
  private int keyEnd;
  private int rowStart;
  private int rowEnd;

  DqAccumulator(Tensor dq, PanelKernels kernels, int width, Workspace workspace) {
    this.dq = new HeadRows(dq);
    this.kernels = kernels;
    keyPanelSize = TileSizes.panelSize(width);
    keyPanels = workspace.reserve(TileSizes.panels(this.dq.dim) * keyPanelSize);
    old = new WideTile(TILE, this.dq.dim, kernels, workspace);
    gathered = old.at(0, 0);
    sums = new WideTile(TILE, this.dq.dim, kernels, workspace);
  }

  /** Repacks the K rows of the panel that starts at this column, taking them from a tile. */
  void packKeys(float[] w, WideTile keys, int column) {
    for (int panel = 0; panel < TileSizes.panels(dq.dim); panel++) {
      int from = keys.at(0, panel * PANEL);
      int to = keyPanels + panel * keyPanelSize + column * PANEL;
      for (int key = 0; key < PANEL; key++) {
        System.arraycopy(w, from + key * WIDE, w, to + key * PANEL, PANEL);
      }
    }
  }

  /** Starts a tile of this many queries. */
  void begin(int queries) {
    this.queries = queries;
    hasSums = false;
    keyStart = 0;
    keyEnd = 0;
  }

  /**
   * Adds a panel of dS to those gathered, and returns the offset at which the caller must write its
   * {@code rows} rows. The panel's other rows count as 0.
   */
  int addPanel(float[] w, int column, int columns, int row, int rows) {
    if (column != keyEnd || column % KEYS_PER_PRODUCT == 0) {
      flush(w);
      keyStart = column;
    }
    if (column == keyStart) {
      rowStart = row;
      rowEnd = row + rows;
    }
    int earlier = column - keyStart;
    clearRows(w, gathered, earlier, row, rowStart);
    clearRows(w, gathered, earlier, rowEnd, row + rows);
    clearRows(w, gathered + earlier, PANEL, rowStart, row);
    clearRows(w, gathered + earlier, PANEL, row + rows, rowEnd);
    keyEnd = column + columns;
    rowStart = Math.min(rowStart, row);
    rowEnd = Math.max(rowEnd, row + rows);
    return gathered + earlier + row * WIDE;
  }

  private static void clearRows(float[] w, int wide, int columns, int from, int to) {
    for (int row = from; row < to; row++) {
      Arrays.fill(w, wide + row * WIDE, wide + row * WIDE + columns, 0);
    }
  }

  /** Multiplies the gathered panels of dS by K, and adds the product to the tile's sums. */
  void flush(float[] w) {
    if (keyStart == keyEnd) {
      return;
    }
    int groupsEnd = Math.min(queries, rowStart + Math.ceilDiv(rowEnd - rowStart, GROUP) * GROUP);
    clearRows(w, gathered, keyEnd - keyStart, rowEnd, groupsEnd);
    if (!hasSums) {
      sums.clear(w, 0, rowStart);
      sums.clear(w, groupsEnd, queries);
    }
    for (int panel = 0; panel < TileSizes.panels(dq.dim); panel++) {
      int keys = keyPanels + panel * keyPanelSize + keyStart * PANEL;
      int firstSum = sums.at(0, panel * PANEL);
      for (int row = rowStart; row < rowEnd; row += GROUP) {
        int at = firstSum + row * WIDE;
        kernels.multiply(w, at, WIDE, gathered + row * WIDE, keys, keyEnd - keyStart, hasSums);
      }
    }
    hasSums = true;
    keyStart = keyEnd;
  }

  void addToDq(float[] w, long batchRow, int head, long firstQuery, float scale) {
    if (hasSums) {
      old.pack(w, dq.at(batchRow, head), firstQuery, queries);
      old.addScaled(w, sums, queries, scale);
      old.unpack(w, dq, firstQuery, queries);
    }
  }
}
