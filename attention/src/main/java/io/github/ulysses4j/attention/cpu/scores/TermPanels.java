package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.cpu.Panels.WIDEST;

import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.memory.DType;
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
  private final DType dtype;
  private final int wide;

  /** The transposed words of flags or bf16, which are unpacked only as they are added. */
  private final int words;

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
    dtype = term.tensor().dtype();
    words = workspace.reserve(transposes ? TileSizes.panelSize(TILE / 2) : 0);
    wide = workspace.reserve((transposes ? PANEL : TILE) * WIDE);
  }

  void begin(ScoreStrip next) {
    strip = next;
    heldRowEnd = heldRow;
  }

  /** Replaces each score of a panel with score * scale + term. Flags need a scale of 1. */
  void add(
      float[] w, int scores, float scale, int head, long column, int columns, long row, int rows) {
    if (transposes) {
      addTransposed(w, scores, scale, index(head, column, row), columns, rows);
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

  private void addTransposed(
      float[] w, int scores, float scale, long index, int columns, int rows) {
    elements.prefetch(index, columnStride, columns, rows);
    if (dtype == DType.F32 || dtype == DType.F16) {
      elements.read(w, wide, index, columnStride, columns, 1, rows);
      kernels.transpose(w, scores, wide, rows, true, scale);
      return;
    }
    elements.readBits(w, wide, index, columnStride, columns, rows);
    kernels.transpose(w, words, wide, Math.ceilDiv(rows * dtype.byteSize(), Float.BYTES), false, 0);
    if (dtype == DType.BF16) {
      kernels.scaleAndAddPairs(w, scores, scale, words, rows);
    } else {
      kernels.hideByFlags(w, scores, words, rows);
    }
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
