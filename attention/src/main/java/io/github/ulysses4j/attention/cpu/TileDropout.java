package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.kernels.PanelKernels.HIGH_HALVES;
import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.internal.Dropout;
import io.github.ulysses4j.memory.cpu.Workspace;

/**
 * Holds the random words (see {@link Dropout}) of a strip's columns and of a tile's rows, and
 * computes the dropout factors of a panel from them.
 */
final class TileDropout {
  /** The offsets at which the columns' words and the rows' words start. */
  static final int COLUMN_WORDS = 0;

  static final int ROW_WORDS = TileSizes.WIDEST_STRIP;

  final boolean active;

  /** The offset of the panel of factors. */
  final int factors;

  private final AttentionCall call;
  private final PanelKernels kernels;
  private final Dropout dropout;
  private final int[] words;

  TileDropout(AttentionCall call, PanelKernels kernels, Workspace workspace) {
    this.call = call;
    this.kernels = kernels;
    dropout = new Dropout(call.options().dropout(), call.options().dropoutSeed());
    active = dropout.probability() != 0;
    words = new int[active ? 2 * HIGH_HALVES : 0];
    factors = workspace.reserve(active ? TileSizes.panelSize(TILE) : 0);
  }

  void setQueries(int side, long batchRow, int head, long start, int count) {
    long globalRow = call.firstBatchRow() + batchRow;
    for (int i = 0; active && i < count; i++) {
      long query = call.firstQuery() + start + i;
      set(side + i, dropout.queryWord(globalRow, call.firstHead() + head, query));
    }
  }

  void setKeys(int side, long start, int count) {
    for (int i = 0; active && i < count; i++) {
      set(side + i, dropout.keyWord(call.firstKey() + start + i));
    }
  }

  private void set(int at, long word) {
    words[at] = (int) word;
    words[at + HIGH_HALVES] = (int) (word >>> 32);
  }

  /** Computes the factors of the panel at this column of the strip and this row of the tile. */
  void computeFactors(float[] w, int column, int row, int rows) {
    int columnWords = COLUMN_WORDS + column;
    int rowWords = ROW_WORDS + row;
    kernels.dropoutFactors(
        w, factors, rows, words, columnWords, rowWords, dropout.threshold(), dropout.keptFactor());
  }
}
