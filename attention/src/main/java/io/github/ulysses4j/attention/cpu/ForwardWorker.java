package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.RowStatistics;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.cpu.kernels.WideTile;
import io.github.ulysses4j.attention.cpu.scores.ScoreMatrix;
import io.github.ulysses4j.attention.cpu.scores.ScorePanel;
import io.github.ulysses4j.attention.cpu.scores.ScoreStrip;
import io.github.ulysses4j.attention.cpu.scores.TileMask;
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
  private final ScoreMatrix matrix;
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
  private final PanelTransposer queryTransposer;
  private final PanelTransposer outputTransposer;

  private final float[] w;
  private final int queryPanels;
  private final int outputPanels;
  private final WideTile keyTile;
  private final WideTile valueTile;

  ForwardWorker(
      ScoreMatrix matrix, AttentionOutput into, PanelKernels kernels, int width, Loop loop) {
    this.matrix = matrix;
    call = matrix.call();
    this.kernels = kernels;
    this.loop = loop;
    q = new HeadRows(call.q());
    k = new HeadRows(call.k());
    v = new HeadRows(call.v());
    out = new HeadRows(into.out());
    lse = RowStatistics.of(into.lse());
    sinks = call.options().sinks().orElse(null);

    var workspace = new Workspace();
    scores = new ScorePanel(matrix, kernels, workspace);
    mask = scores.mask;
    softmax = new OnlineSoftmax(kernels, scores.deferredScale, width, workspace);
    dropout = new TileDropout(call, kernels, workspace);
    queryTransposer = new PanelTransposer(q.dim, kernels, workspace);
    outputTransposer =
        v.dim == q.dim ? queryTransposer : new PanelTransposer(v.dim, kernels, workspace);
    queryPanels = workspace.reserve(TileSizes.stripSize(width, q.dim));
    outputPanels = workspace.reserve(TileSizes.stripSize(width, v.dim));
    keyTile = new WideTile(TILE, k.dim, kernels, workspace);
    valueTile = new WideTile(TILE, v.dim, kernels, workspace);
    w = workspace.array();
  }

  /** Writes the output and lse of a strip, and returns how many scores it computed. */
  long run(ScoreStrip strip, int head) {
    if (!scores.begin(strip)) {
      writeEmpty(strip, head);
      return 0;
    }
    long start = mask.start();
    long end = mask.end();
    begin(strip, head);
    long visited = 0;
    while (mask.trimRows(head, strip.start(), strip.columns(), start, end)) {
      loop.checkRunning();
      long firstKey = mask.start();
      end = mask.end();
      start = Math.min(end, matrix.tileStart(firstKey) + TILE);
      visited += absorbTile(strip, head, firstKey, start);
    }
    finish(strip, head);
    return visited;
  }

  private void begin(ScoreStrip strip, int head) {
    q.at(strip.batchRow(), head);
    for (int column = 0; column < strip.columns(); column += PANEL) {
      queryTransposer.pack(w, queryPanels, q, mask.queryHoles, strip, column);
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
    long start = mask.start();
    int keys = (int) (mask.end() - start);
    keyTile.pack(w, k, start, keys);
    valueTile.pack(w, v, start, keys);
    mask.keyHoles.clearIn(w, keyTile, start, keys);
    mask.keyHoles.clearIn(w, valueTile, start, keys);
    dropout.setKeys(TileDropout.ROW_WORDS, start, keys);

    long visited = 0;
    for (int column = 0; column < strip.columns(); column += PANEL) {
      int columns = strip.columnsOfPanel(column);
      long query = strip.start() + column;
      if (mask.trimRows(head, query, columns, start, start + keys)) {
        int row = (int) (mask.start() - start);
        int rows = (int) (mask.end() - mask.start());
        int queries = TileSizes.panelOf(queryPanels, column, q.dim);
        scores.compute(w, keyTile, row, queries, head, query, columns);
        softmax.absorb(w, scores.panel, rows, column);
        if (dropout.active) {
          dropout.computeFactors(w, column, row, rows);
          kernels.scale(w, scores.panel, dropout.factors, rows);
        }
        int output = TileSizes.panelOf(outputPanels, column, v.dim);
        valueTile.addWeighted(w, output, softmax.rescale, row, rows, scores.panel);
        visited += (long) rows * columns;
      }
    }
    return visited;
  }

  private void finish(ScoreStrip strip, int head) {
    float sink = sinkOf(head);
    out.at(strip.batchRow(), head);
    for (int column = 0; column < strip.columns(); column += PANEL) {
      outputTransposer.toRows(w, outputPanels, column, 1);
      for (int i = 0; i < strip.columnsOfPanel(column); i++) {
        float logSum = softmax.finish(w, column + i, sink, outputTransposer.tokens, i);
        lse.set(strip.batchRow(), head, strip.start() + column + i, logSum);
      }
      outputTransposer.write(w, out, strip, column, false);
    }
  }

  /** Writes the result of queries that see no key, such as padding, without reading them. */
  private void writeEmpty(ScoreStrip strip, int head) {
    outputTransposer.writeZeros(w, out.at(strip.batchRow(), head), strip);
    float sink = sinkOf(head);
    for (long query = strip.start(); query < strip.end(); query++) {
      lse.set(strip.batchRow(), head, query, sink);
    }
  }

  private float sinkOf(int head) {
    return sinks == null ? Float.NEGATIVE_INFINITY : (float) sinks.get(call.firstHead() + head);
  }
}
