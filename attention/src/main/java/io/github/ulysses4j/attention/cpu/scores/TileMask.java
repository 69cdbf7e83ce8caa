package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.mask.BlockMask;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.ArrayList;

/**
 * All the masks of a call, for one strip at a time. It finds the rows that must be computed, and
 * sets the hidden scores in those rows to −∞. The band of the strip's segment always applies; every
 * other mask is a {@link MaskLayer} that only calls with that mask have. An instance is for one
 * thread.
 */
public final class TileMask {
  public final TokenHoles queryHoles = new TokenHoles();
  public final TokenHoles keyHoles = new TokenHoles();

  private final ScoreMatrix matrix;
  private final RowSpan span = new RowSpan();
  private final MaskLayer[] layers;

  /** How many of the layers, from the first on, are the same for all heads. */
  private final int sequenceLayers;

  private Band band;

  public TileMask(ScoreMatrix matrix, PanelKernels kernels, Workspace workspace) {
    this.matrix = matrix;
    band = Band.of(matrix.call());
    var all = new ArrayList<MaskLayer>();
    if (matrix.sequence().hasRanges()) {
      all.add(matrix.keyColumns() ? new RowRangeLayer(matrix) : new ColumnRangeLayer(matrix));
    }
    if (matrix.sequence().hasHoles()) {
      all.add(new HoleLayer(matrix, queryHoles, keyHoles));
    }
    sequenceLayers = all.size();
    BlockMask blocks = BlockMask.of(matrix.call().options());
    if (blocks != null) {
      all.add(new BlockLayer(matrix, blocks));
    }
    DenseCells cells = matrix.cells();
    if (cells != null) {
      all.add(new DenseLayer(matrix, cells, kernels, workspace));
    }
    layers = all.toArray(new MaskLayer[0]);
  }

  /** Starts a strip, and returns whether it may have any visible score. */
  public boolean begin(ScoreStrip strip) {
    if (strip.rows().isEmpty()) {
      return false;
    }
    Band local = strip.segment().band().localTo(matrix.call());
    band = matrix.keyColumns() ? local.reversed() : local;
    for (MaskLayer layer : layers) {
      layer.begin(strip);
    }
    return trimForAllHeads(strip, strip.rows().start(), strip.rows().end());
  }

  /** Returns the first of the rows that the last trim left. */
  public long start() {
    return span.start;
  }

  /** Returns the end of the rows that the last trim left. */
  public long end() {
    return span.end;
  }

  /** Returns the row on the diagonal of column 0, from which ALiBi measures distances. */
  long diagonal() {
    return band.diagonal();
  }

  /** Trims a range of rows to those that these columns see, and returns whether any row is left. */
  public boolean trimRows(int head, long column, int columns, long rowStart, long rowEnd) {
    return trim(layers.length, head, column, columns, rowStart, rowEnd);
  }

  /** As {@link #trimRows} for a whole strip, by just the masks that all heads share. */
  public boolean trimForAllHeads(ScoreStrip strip, long rowStart, long rowEnd) {
    return trim(sequenceLayers, 0, strip.start(), strip.columns(), rowStart, rowEnd);
  }

  private boolean trim(int used, int head, long column, int columns, long rowStart, long rowEnd) {
    span.start = Math.max(rowStart, band.start(column));
    span.end = Math.min(rowEnd, band.end(column + columns));
    for (int i = 0; i < used && !span.isEmpty(); i++) {
      layers[i].trim(span, head, column, columns);
    }
    return !span.isEmpty();
  }

  /** Sets the hidden scores of a panel to −∞, and adds the dense mask to the others. */
  void apply(float[] w, int scores, int head, long column, int columns, long row, int rows) {
    // The dense mask goes first, so that nothing is added to a score that another mask has hidden.
    for (int i = layers.length - 1; i >= 0; i--) {
      layers[i].hide(w, scores, head, column, columns, row, rows);
    }
    // Row r is visible to the columns from r - highest to r - lowest. So only the first rows are
    // masked on the right, and only the last rows on the left.
    long cutRight = Math.min(rows, column + columns - 1 + band.lowest() - row);
    for (int r = 0; r < cutRight; r++) {
      MaskLayer.hideInRow(w, scores, r, row + r - band.lowest() - column + 1, PANEL);
    }
    for (int r = Math.clamp(column + band.highest() - row + 1, 0, rows); r < rows; r++) {
      MaskLayer.hideInRow(w, scores, r, 0, row + r - band.highest() - column);
    }
  }
}
