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
import io.github.ulysses4j.memory.Workers.Loop;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * One thread's part of a forward pass. A work item is a strip of queries of one head. The queries
 * run along the vector lanes, so the matrices here are transposed: Sᵀ = K Qᵀ, and Oᵀ += Vᵀ Pᵀ. At
 * dim 64 these products take about 82% of the time, the softmax 10%, and packing the rest.
 */
final class ForwardWorker {
  private final AttentionCall call;
  private final PanelKernels kernels;
  private final Loop loop;
  private final HeadRows q;
  private final HeadRows k;
  private final HeadRows v;
  private final HeadRows out;
  private final RowStatistics lse;
  private final @Nullable Tensor sinks;
  private final TileMask mask;
  private final ScorePanel scores;
  private final OnlineSoftmax softmax;
  private final TileDropout dropout;
  private final PanelTransposer transposer;

  private final float[] w;
  private final int queryPanels;
  private final int outputPanels;
  private final int keyTile;
  private final int valueTile;

  ForwardWorker(
      AttentionCall call, AttentionOutput into, PanelKernels kernels, int width, Loop loop) {
    this.call = call;
    this.kernels = kernels;
    this.loop = loop;
    q = new HeadRows(call.q());
    k = new HeadRows(call.k());
    v = new HeadRows(call.v());
    out = new HeadRows(into.out());
    lse = RowStatistics.of(into.lse());
    sinks = call.options().sinks().orElse(null);
    mask = new TileMask(call, /* keyColumns= */ false);

    var workspace = new Workspace();
    scores = new ScorePanel(call, kernels, mask, workspace);
    softmax = new OnlineSoftmax(kernels, scores.deferredScale, width, workspace);
    dropout = new TileDropout(call, kernels, workspace);
    transposer = new PanelTransposer(kernels, workspace);
    queryPanels = workspace.reserve(TileSizes.stripSize(width, q.dim));
    outputPanels = workspace.reserve(TileSizes.stripSize(width, v.dim));
    keyTile = workspace.reserve(TileSizes.wideSize());
    valueTile = workspace.reserve(TileSizes.wideSize());
    w = workspace.array();
  }

  /** Writes the output and lse of a strip, and returns how many scores it computed. */
  long run(ScoreStrip strip, int head) {
    begin(strip, head);
    long visited = 0;
    if (mask.trimRows(head, strip.start(), strip.columns(), strip.rowStart(), strip.rowEnd())) {
      long start = mask.start;
      long end = mask.end;
      for (long tile = mask.tileStart(start); tile < end; tile += TILE) {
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
      transposer.pack(w, queryPanels, q, strip, column);
    }
    k.at(strip.batchRow(), call.kvHeadOf(head));
    v.at(strip.batchRow(), call.kvHeadOf(head));
    Arrays.fill(w, outputPanels, outputPanels + TileSizes.stripSize(strip.columns(), v.dim), 0);
    softmax.reset(w, strip.columns());
    dropout.setQueries(
        TileDropout.COLUMN_WORDS, strip.batchRow(), head, strip.start(), strip.columns());
  }

  private long absorbTile(ScoreStrip strip, int head, long firstKey, long endKey) {
    if (!mask.trimRows(head, strip.start(), strip.columns(), firstKey, endKey)) {
      return 0;
    }
    long start = mask.start;
    int keys = (int) (mask.end - start);
    k.packWide(w, keyTile, start, keys);
    v.packWide(w, valueTile, start, keys);
    dropout.setKeys(TileDropout.ROW_WORDS, start, keys);

    long visited = 0;
    for (int column = 0; column < strip.columns(); column += PANEL) {
      int columns = strip.columnsOfPanel(column);
      long query = strip.start() + column;
      if (mask.trimRows(head, query, columns, start, start + keys)) {
        int row = (int) (mask.start - start);
        int rows = (int) (mask.end - mask.start);
        int queries = TileSizes.panelOf(queryPanels, column, q.dim);
        scores.compute(w, keyTile + row * WIDE, queries, head, query, columns, start + row, rows);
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
      transposer.toRows(w, outputPanels, v.dim, column, 1);
      for (int i = 0; i < strip.columnsOfPanel(column); i++) {
        float logSum = softmax.finish(w, column + i, sink, transposer.rowBuffer + i * WIDE, v.dim);
        lse.set(strip.batchRow(), head, strip.start() + column + i, logSum);
      }
      transposer.write(w, out, strip, column, false);
    }
  }
}
