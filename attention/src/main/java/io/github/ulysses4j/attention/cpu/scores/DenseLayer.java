package io.github.ulysses4j.attention.cpu.scores;

import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.memory.cpu.Workspace;

/** The dense mask. Its elements are read only for panels with a cell that changes a score. */
final class DenseLayer extends GridLayer {
  private final DenseCells cells;
  private final TermPanels terms;
  private final boolean keyColumns;
  private long batchRow;

  DenseLayer(ScoreMatrix matrix, DenseCells cells, PanelKernels kernels, Workspace workspace) {
    super(DenseCells.SIZE, 0, 0);
    this.cells = cells;
    terms = new TermPanels(matrix, cells.mask, kernels, workspace);
    keyColumns = matrix.keyColumns();
  }

  @Override
  public void begin(ScoreStrip strip) {
    batchRow = strip.batchRow();
    terms.begin(strip);
  }

  private int contents(int head, long x, long y) {
    return cells.contents(batchRow, head, keyColumns ? y : x, keyColumns ? x : y);
  }

  @Override
  boolean shows(int head, long x, long y) {
    return (contents(head, x, y) & DenseCells.SHOWS) != 0;
  }

  @Override
  public void hide(float[] w, int scores, int head, long column, int columns, long row, int rows) {
    for (long y = row / DenseCells.SIZE; y * DenseCells.SIZE < row + rows; y++) {
      for (long x = column / DenseCells.SIZE; x * DenseCells.SIZE < column + columns; x++) {
        if ((contents(head, x, y) & DenseCells.CHANGES) != 0) {
          terms.add(w, scores, 1, head, column, columns, row, rows);
          return;
        }
      }
    }
  }
}
