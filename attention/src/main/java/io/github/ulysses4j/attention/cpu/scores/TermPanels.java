package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.cpu.Panels.WIDEST;

import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Adds a dense mask or a bias to panels of scores. It reads the tensor along its contiguous axis.
 * If that runs along the columns, it reads for several panels at once. If it runs along the rows,
 * it reads for one panel and transposes. An instance is for one thread.
 */
final class TermPanels {
  private final ScoreMatrix matrix;
  private final PanelKernels kernels;
  private final TermElements elements;
  private final long columnStride;
  private final long rowStride;
  private final boolean transposes;
  private final int wide;
  private final int panel;

  private @Nullable ScoreStrip strip;

  // What the wide matrix holds, unless it transposes.
  private int heldHead;
  private long heldColumn;
  private long heldColumnEnd;
  private long heldRow;
  private long heldRowEnd;

  TermPanels(ScoreMatrix matrix, DenseTerm term, PanelKernels kernels, Workspace workspace) {
    this.matrix = matrix;
    this.kernels = kernels;
    elements = new TermElements(matrix.call(), term);
    columnStride = matrix.keyColumns() ? elements.keyStride : elements.queryStride;
    rowStride = matrix.keyColumns() ? elements.queryStride : elements.keyStride;
    transposes = rowStride == 1 && columnStride > 1;
    wide = workspace.reserve((transposes ? PANEL : TILE) * WIDE);
    panel = workspace.reserve(transposes ? TileSizes.panelSize(TILE) : 0);
  }

  void begin(ScoreStrip next) {
    strip = next;
    heldRowEnd = heldRow;
  }

  /** Replaces each score of a panel with score * scale + term. */
  void add(
      float[] w, int scores, float scale, int head, long column, int columns, long row, int rows) {
    if (transposes) {
      elements.read(w, wide, index(head, column, row), columnStride, columns, 1, rows);
      kernels.toPanel(w, panel, wide, rows);
      kernels.scaleAndAdd(w, scores, PANEL, scale, panel, PANEL, rows);
      return;
    }
    if (head != heldHead
        || column < heldColumn
        || column >= heldColumnEnd
        || row < heldRow
        || row >= heldRowEnd) {
      hold(w, head, column, matrix.tileStart(row));
    }
    int stride = rowStride == 0 ? 0 : WIDE;
    int terms = wide + (int) (row - heldRow) * stride + (int) (column - heldColumn);
    kernels.scaleAndAdd(w, scores, PANEL, scale, terms, stride, rows);
  }

  private void hold(float[] w, int head, long column, long tile) {
    ScoreStrip own = Objects.requireNonNull(strip);
    heldHead = head;
    heldColumn = column;
    heldColumnEnd = Math.min(own.end(), column + WIDEST);
    heldRow = Math.max(own.rows().start(), tile);
    heldRowEnd = Math.min(own.rows().end(), tile + TILE);
    int rows = rowStride == 0 ? 1 : (int) (heldRowEnd - heldRow);
    int columns = (int) (heldColumnEnd - column);
    elements.read(w, wide, index(head, column, heldRow), rowStride, rows, columnStride, columns);
  }

  private long index(int head, long column, long row) {
    long batchRow = Objects.requireNonNull(strip).batchRow();
    return matrix.keyColumns()
        ? elements.index(batchRow, head, row, column)
        : elements.index(batchRow, head, column, row);
  }
}
