package io.github.ulysses4j.attention.cpu.scores;

/** A mask on a grid of square cells. {@code x} counts cells of columns, and {@code y} of rows. */
abstract class GridLayer implements MaskLayer {
  final int size;

  // Where column 0 and row 0 lie on the grid.
  final long firstColumn;
  final long firstRow;

  GridLayer(int size, long firstColumn, long firstRow) {
    this.size = size;
    this.firstColumn = firstColumn;
    this.firstRow = firstRow;
  }

  /** Returns whether a cell may have a visible score. */
  abstract boolean shows(int head, long x, long y);

  @Override
  public final void trim(RowSpan span, int head, long column, int columns) {
    long left = (firstColumn + column) / size;
    long right = (firstColumn + column + columns - 1) / size;
    for (long y = (firstRow + span.start) / size; !showsAny(head, left, right, y); y++) {
      span.start = (y + 1) * size - firstRow;
      if (span.isEmpty()) {
        return;
      }
    }
    for (long y = (firstRow + span.end - 1) / size; !showsAny(head, left, right, y); y--) {
      span.end = y * size - firstRow;
    }
  }

  private boolean showsAny(int head, long left, long right, long y) {
    for (long x = left; x <= right; x++) {
      if (shows(head, x, y)) {
        return true;
      }
    }
    return false;
  }
}
