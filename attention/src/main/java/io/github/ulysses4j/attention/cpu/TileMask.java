package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.mask.BlockMask;
import java.util.Arrays;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The causal mask, the window and the block mask, for a score matrix whose columns are either the
 * queries or the keys. It finds the rows that must be computed, and sets the masked scores in those
 * rows to −∞. Indices are local to the call. An instance is for one thread.
 */
final class TileMask {
  final Band band;
  private final @Nullable BlockMask blocks;
  private final long firstColumn;
  private final long firstRow;
  private final int firstHead;

  /** The range of rows that the last {@link #trimRows} left. */
  long start;

  long end;

  /** The columns are the queries, or the keys if {@code keyColumns} is set. */
  TileMask(AttentionCall call, boolean keyColumns) {
    BlockMask mask = BlockMask.of(call.options());
    band = keyColumns ? Band.of(call).reversed() : Band.of(call);
    blocks = keyColumns && mask != null ? mask.reversed() : mask;
    firstColumn = keyColumns ? call.firstKey() : call.firstQuery();
    firstRow = keyColumns ? call.firstQuery() : call.firstKey();
    firstHead = call.firstHead();
  }

  /** Returns the first row of this row's tile. Tiles, like mask blocks, align to global rows. */
  long tileStart(long row) {
    return row - (firstRow + row) % TILE;
  }

  /** Trims a range of rows to those that these columns see, and returns whether any row is left. */
  boolean trimRows(int head, long column, int columns, long rowStart, long rowEnd) {
    start = Math.max(rowStart, band.start(column));
    end = Math.min(rowEnd, band.end(column + columns));
    if (blocks != null) {
      trimToBlocks(blocks, firstHead + head, firstColumn + column, columns);
    }
    return start < end;
  }

  private void trimToBlocks(BlockMask mask, int head, long column, int columns) {
    int size = mask.blockSize();
    long left = column / size;
    long right = (column + columns - 1) / size;
    for (long y = (firstRow + start) / size; start < end; y++) {
      if (showsAny(mask, head, left, right, y)) {
        break;
      }
      start = (y + 1) * size - firstRow;
    }
    if (start < end) {
      for (long y = (firstRow + end - 1) / size; !showsAny(mask, head, left, right, y); y--) {
        end = y * size - firstRow;
      }
    }
  }

  private static boolean showsAny(BlockMask mask, int head, long left, long right, long y) {
    for (long x = left; x <= right; x++) {
      if (mask.shows(head, x, y)) {
        return true;
      }
    }
    return false;
  }

  /** Sets the masked scores of a panel to −∞. */
  void apply(float[] w, int scores, int head, long column, int columns, long row, int rows) {
    // Row r is visible to the columns from r - highest to r - lowest. So only the first rows are
    // masked on the right, and only the last rows on the left.
    long cutRight = Math.min(rows, column + columns - 1 + band.lowest() - row);
    for (int r = 0; r < cutRight; r++) {
      hideRun(w, scores + r * PANEL, row + r - band.lowest() - column + 1, PANEL);
    }
    for (int r = Math.clamp(column + band.highest() - row + 1, 0, rows); r < rows; r++) {
      hideRun(w, scores + r * PANEL, 0, row + r - band.highest() - column);
    }
    if (blocks != null) {
      hideBlocks(w, scores, head, firstColumn + column, columns, firstRow + row, rows);
    }
  }

  private void hideBlocks(
      float[] w, int scores, int head, long column, int columns, long row, int rows) {
    BlockMask mask = Objects.requireNonNull(blocks);
    int size = mask.blockSize();
    for (long y = row / size; y * size < row + rows; y++) {
      int from = (int) Math.max(0, y * size - row);
      int to = (int) Math.min(rows, (y + 1) * size - row);
      for (long x = column / size; x * size < column + columns; x++) {
        if (!mask.shows(firstHead + head, x, y)) {
          for (int r = from; r < to; r++) {
            hideRun(w, scores + r * PANEL, x * size - column, (x + 1) * size - column);
          }
        }
      }
    }
  }

  private static void hideRun(float[] w, int row, long from, long to) {
    int start = row + Math.clamp(from, 0, PANEL);
    Arrays.fill(w, start, row + Math.clamp(to, 0, PANEL), Float.NEGATIVE_INFINITY);
  }
}
