package io.github.ulysses4j.attention.cpu.scores;

import io.github.ulysses4j.attention.mask.BlockMask;

/** The block mask. */
final class BlockLayer extends GridLayer {
  private final BlockMask blocks;
  private final int firstHead;

  BlockLayer(ScoreMatrix matrix, BlockMask mask) {
    super(mask.blockSize(), matrix.firstColumn(), matrix.firstRow());
    blocks = matrix.keyColumns() ? mask.reversed() : mask;
    firstHead = matrix.call().firstHead();
  }

  @Override
  boolean shows(int head, long x, long y) {
    return blocks.shows(firstHead + head, x, y);
  }

  @Override
  public void hide(float[] w, int scores, int head, long column, int columns, long row, int rows) {
    long left = firstColumn + column;
    long top = firstRow + row;
    for (long y = top / size; y * size < top + rows; y++) {
      int from = (int) Math.max(0, y * size - top);
      int to = (int) Math.min(rows, (y + 1) * size - top);
      for (long x = left / size; x * size < left + columns; x++) {
        if (!shows(head, x, y)) {
          for (int r = from; r < to; r++) {
            MaskLayer.hideInRow(w, scores, r, x * size - left, (x + 1) * size - left);
          }
        }
      }
    }
  }
}
