package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.RowStatistics;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * One thread's part of a forward pass. A work item is a strip of queries of one head. The queries
 * lie along the lanes, so the matrices here are transposed: Sᵀ = K Qᵀ, and Oᵀ += Vᵀ Pᵀ.
 */
final class ForwardWorker {
  private final AttentionCall call;
  private final PanelKernels kernels;
  private final Workers.Loop loop;
  private final HeadRows q;
  private final HeadRows k;
  private final HeadRows v;
  private final HeadRows out;
  private final RowStatistics lse;
  private final @Nullable Tensor sinks;
  private final TileMask masks;
  private final ScorePanel scores;
  private final OnlineSoftmax softmax;
  private final TileDropout dropout;
  private final PanelTransposer staging;

  private final float[] w;
  private final int queryPanels;
  private final int outputPanels;
  private final int keyTile;
  private final int valueTile;

  ForwardWorker(
      AttentionCall call,
      AttentionOutput into,
      PanelKernels kernels,
      int width,
      Workers.Loop loop) {
    this.call = call;
    this.kernels = kernels;
    this.loop = loop;
    q = new HeadRows(call.q());
    k = new HeadRows(call.k());
    v = new HeadRows(call.v());
    out = new HeadRows(into.out());
    lse = RowStatistics.of(into.lse());
    sinks = call.options().sinks().orElse(null);
    masks = TileMask.forQueryColumns(call);

    var workspace = new Workspace();
    scores = new ScorePanel(call, kernels, masks, workspace);
    softmax = new OnlineSoftmax(kernels, scores.unit, width, workspace);
    dropout = new TileDropout(call, kernels, workspace);
    staging = new PanelTransposer(kernels, workspace);
    queryPanels = workspace.reserve(TileSizes.panels(width) * TileSizes.panelSize(q.dim));
    outputPanels = workspace.reserve(TileSizes.panels(width) * TileSizes.panelSize(v.dim));
    keyTile = workspace.reserve(TileSizes.wideSize());
    valueTile = workspace.reserve(TileSizes.wideSize());
    w = workspace.array();
  }

  /** Writes the output and lse of a strip, and returns how many scores that took. */
  long run(ScoreStrip strip, int head) {
    begin(strip, head);
    long visited = 0;
    if (masks.narrow(head, strip.start(), strip.columns(), strip.rowStart(), strip.rowEnd())) {
      long start = masks.start;
      long end = masks.end;
      for (long tile = masks.tileOf(start); tile < end; tile += TILE) {
        loop.checkRunning();
        visited += absorbTile(strip, head, Math.max(start, tile), Math.min(end, tile + TILE));
      }
    }
    finish(strip, head);
    return visited;
  }

  private void begin(ScoreStrip strip, int head) {
    q.at(strip.batchRow(), head);
    for (int column = 0; column < strip.columns(); column += PANEL) {
      staging.pack(w, queryPanels, q, strip, column);
    }
    k.at(strip.batchRow(), call.kvHeadOf(head));
    v.at(strip.batchRow(), call.kvHeadOf(head));
    int outputSize = TileSizes.panels(strip.columns()) * TileSizes.panelSize(v.dim);
    Arrays.fill(w, outputPanels, outputPanels + outputSize, 0);
    softmax.reset(w, strip.columns());
    dropout.setQueries(TileDropout.COLUMNS, strip.batchRow(), head, strip.start(), strip.columns());
  }

  private long absorbTile(ScoreStrip strip, int head, long tileStart, long tileEnd) {
    if (!masks.narrow(head, strip.start(), strip.columns(), tileStart, tileEnd)) {
      return 0;
    }
    long start = masks.start;
    int keys = (int) (masks.end - start);
    k.packWide(w, keyTile, start, keys);
    v.packWide(w, valueTile, start, keys);
    dropout.setKeys(TileDropout.ROWS, start, keys);

    long visited = 0;
    for (int column = 0; column < strip.columns(); column += PANEL) {
      int columns = strip.columnsOfPanel(column);
      if (masks.narrow(head, strip.start() + column, columns, start, start + keys)) {
        int row = (int) (masks.start - start);
        int rows = (int) (masks.end - masks.start);
        int queries = TileSizes.panelOf(queryPanels, column, q.dim);
        scores.compute(
            w,
            keyTile + row * WIDE,
            queries,
            head,
            strip.start() + column,
            columns,
            start + row,
            rows);
        softmax.absorb(w, scores.panel, rows, column);
        if (dropout.active) {
          dropout.computeFactors(w, column, row, rows);
          kernels.scale(w, scores.panel, dropout.factors, rows);
        }
        addWeightedValues(column, row, rows);
        visited += (long) rows * columns;
      }
    }
    return visited;
  }

  private void addWeightedValues(int column, int row, int rows) {
    int output = TileSizes.panelOf(outputPanels, column, v.dim);
    for (int d = 0; d < v.dim; d += GROUP) {
      kernels.multiplyTransposed(
          w, output + d * PANEL, softmax.rescale, valueTile + row * WIDE + d, scores.panel, rows);
    }
  }

  private void finish(ScoreStrip strip, int head) {
    float sink =
        sinks == null ? Float.NEGATIVE_INFINITY : (float) sinks.get(call.firstHead() + head);
    out.at(strip.batchRow(), head);
    for (int column = 0; column < strip.columns(); column += PANEL) {
      staging.stage(w, outputPanels, v.dim, column, 1);
      for (int i = 0; i < strip.columnsOfPanel(column); i++) {
        float logSum = softmax.finish(w, column + i, sink, staging.staged + i * WIDE, v.dim);
        lse.set(strip.batchRow(), head, strip.start() + column + i, logSum);
      }
      staging.write(w, out, strip, column, false);
    }
  }
}
