package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;

/**
 * What one strip of keys adds to one tile of dQ: dS K. This product sums over the keys, so its
 * lanes run along {@code dim}. Adjacent panels of dS are gathered in a wide matrix first, which
 * makes the sums long enough to run at full speed.
 */
final class DqAccumulator {
  /** The keys gathered for one product. Their panel of K then fits the first-level cache. */
  private static final int RUN = 128;

  private final HeadRows dq;
  private final PanelKernels kernels;
  private final int keyPanelSize;
  private final int keyPanels;
  private final int gathered;
  private final int sums;

  private int queries;
  private boolean hasSums;

  // The gathered columns, and the rows that any of them sees.
  private int runStart;
  private int runEnd;
  private int rowStart;
  private int rowEnd;

  DqAccumulator(Tensor dq, PanelKernels kernels, int width, Workspace workspace) {
    this.dq = new HeadRows(dq);
    this.kernels = kernels;
    keyPanelSize = TileSizes.panelSize(width);
    keyPanels = workspace.reserve(TileSizes.panels(this.dq.dim) * keyPanelSize);
    gathered = workspace.reserve(TileSizes.wideSize());
    sums = workspace.reserve(TileSizes.wideSize());
  }

  /** Takes the wide matrix of a panel of keys, which starts at this column of the strip. */
  void packKeys(float[] w, int wide, int column) {
    for (int panel = 0; panel < TileSizes.panels(dq.dim); panel++) {
      int to = keyPanels + panel * keyPanelSize + column * PANEL;
      for (int key = 0; key < PANEL; key++) {
        System.arraycopy(w, wide + key * WIDE + panel * PANEL, w, to + key * PANEL, PANEL);
      }
    }
  }

  /** Starts on a tile of this many queries. */
  void begin(int queries) {
    this.queries = queries;
    hasSums = false;
    runStart = 0;
    runEnd = 0;
  }

  /** Returns where the caller must write these rows of a panel of dS. Its other rows count as 0. */
  int place(float[] w, int column, int columns, int row, int rows) {
    if (column != runEnd || column % RUN == 0) {
      flush(w);
      runStart = column;
    }
    if (column == runStart) {
      rowStart = row;
      rowEnd = row + rows;
    }
    int earlier = column - runStart;
    clearRows(w, gathered, earlier, row, rowStart);
    clearRows(w, gathered, earlier, rowEnd, row + rows);
    clearRows(w, gathered + earlier, PANEL, rowStart, row);
    clearRows(w, gathered + earlier, PANEL, row + rows, rowEnd);
    runEnd = column + columns;
    rowStart = Math.min(rowStart, row);
    rowEnd = Math.max(rowEnd, row + rows);
    return gathered + earlier + row * WIDE;
  }

  private static void clearRows(float[] w, int wide, int columns, int from, int to) {
    for (int row = from; row < to; row++) {
      Arrays.fill(w, wide + row * WIDE, wide + row * WIDE + columns, 0);
    }
  }

  /** Multiplies out what has been gathered. */
  void flush(float[] w) {
    if (runStart == runEnd) {
      return;
    }
    int groupsEnd = Math.min(queries, rowStart + Math.ceilDiv(rowEnd - rowStart, GROUP) * GROUP);
    clearRows(w, gathered, runEnd - runStart, rowEnd, groupsEnd);
    if (!hasSums) {
      clearRows(w, sums, dq.dim, 0, rowStart);
      clearRows(w, sums, dq.dim, groupsEnd, queries);
    }
    for (int panel = 0; panel < TileSizes.panels(dq.dim); panel++) {
      int keys = keyPanels + panel * keyPanelSize + runStart * PANEL;
      for (int row = rowStart; row < rowEnd; row += GROUP) {
        int at = sums + row * WIDE + panel * PANEL;
        kernels.multiply(w, at, WIDE, gathered + row * WIDE, keys, runEnd - runStart, hasSums);
      }
    }
    hasSums = true;
    runStart = runEnd;
  }

  void addToDq(float[] w, long batchRow, int head, long firstQuery, float scale) {
    if (hasSums) {
      int old = gathered; // it has been multiplied out
      dq.at(batchRow, head).packWide(w, old, firstQuery, queries);
      kernels.addScaled(w, old, sums, queries, dq.dim, scale);
      dq.unpackWide(w, old, firstQuery, queries);
    }
  }
}
