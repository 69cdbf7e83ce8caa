package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.RowStatistics;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;

/**
 * One thread's part of a backward pass. A work item is a strip of keys of one KV head. The item
 * alone writes those keys' dK and dV. It also adds to the dQ of every query that sees them, in the
 * order that {@link DqSumOrder} sets. The keys run along the vector lanes, so the five products are
 * S = Q Kᵀ, dP = dO Vᵀ, dVᵀ += dOᵀ P, dKᵀ += Qᵀ dS and dQ += dS K.
 */
final class BackwardWorker {
  /** What all workers of a pass share. They always add to {@code into.dq()}, which must be f32. */
  record Pass(
      AttentionCall call,
      Tensor dout,
      Tensor lse,
      Tensor delta,
      Gradients into,
      boolean accumulate,
      DqSumOrder order) {}

  private final Pass pass;
  private final PanelKernels kernels;
  private final Workers.Loop loop;
  private final int heads;
  private final HeadRows q;
  private final HeadRows k;
  private final HeadRows v;
  private final HeadRows dout;
  private final HeadRows dk;
  private final HeadRows dv;
  private final RowStatistics lse;
  private final RowStatistics delta;
  private final TileMask mask;
  private final ScorePanel scores;
  private final TileDropout dropout;
  private final PanelTransposer transposer;
  private final DqAccumulator dq;

  private final float[] w;
  private final int keyPanels;
  private final int valuePanels;
  private final int dkPanels;
  private final int dvPanels;
  private final int queryTile;
  private final int doutTile;
  private final int lseTile;
  private final int deltaTile;
  private final int gradientPanel;
  private final int ones;

  BackwardWorker(Pass pass, PanelKernels kernels, int width, Workers.Loop loop) {
    this.pass = pass;
    this.kernels = kernels;
    this.loop = loop;
    AttentionCall call = pass.call();
    heads = (int) call.q().size(2);
    q = new HeadRows(call.q());
    k = new HeadRows(call.k());
    v = new HeadRows(call.v());
    dout = new HeadRows(pass.dout());
    dk = new HeadRows(pass.into().dk());
    dv = new HeadRows(pass.into().dv());
    lse = RowStatistics.of(pass.lse());
    delta = RowStatistics.of(pass.delta());
    mask = new TileMask(call, /* keyColumns= */ true);

    var workspace = new Workspace();
    scores = new ScorePanel(call, kernels, mask, workspace);
    gradientPanel = workspace.reserve(TileSizes.panelSize(TILE));
    dropout = new TileDropout(call, kernels, workspace);
    transposer = new PanelTransposer(kernels, workspace);
    dq = new DqAccumulator(pass.into().dq(), kernels, width, workspace);
    keyPanels = workspace.reserve(TileSizes.stripSize(width, k.dim));
    dkPanels = workspace.reserve(TileSizes.stripSize(width, k.dim));
    valuePanels = workspace.reserve(TileSizes.stripSize(width, v.dim));
    dvPanels = workspace.reserve(TileSizes.stripSize(width, v.dim));
    queryTile = workspace.reserve(TileSizes.wideSize());
    doutTile = workspace.reserve(TileSizes.wideSize());
    lseTile = workspace.reserve(TILE);
    deltaTile = workspace.reserve(TILE);
    ones = workspace.reserve(PANEL);
    w = workspace.array();
    Arrays.fill(w, ones, ones + PANEL, 1);
  }

  /** Does one work item, and returns how many scores it computed. */
  long run(int item) {
    ScoreStrip strip = pass.order().strip(item);
    int kvHead = pass.order().kvHead(item);
    long start = Math.max(strip.rowStart(), mask.band.start(strip.start()));
    long end = Math.min(strip.rowEnd(), mask.band.end(strip.end()));
    int firstHead = firstHeadOf(kvHead);
    int endHead = firstHeadOf(kvHead + 1);
    begin(strip, kvHead);
    long visited = 0;
    // Go from the last tile to the first. Under a causal mask every strip sees the last tile, so
    // all strips start there together, and seldom wait for each other to add to dQ.
    for (long tile = start < end ? mask.tileStart(end - 1) : start - TILE;
        tile + TILE > start;
        tile -= TILE) {
      long firstStep = (mask.tileStart(strip.rowEnd()) - tile) / TILE * heads;
      for (int head = firstHead; head < endHead; head++) {
        loop.checkRunning();
        pass.order().advance(item, firstStep + head);
        long tileEnd = Math.min(end, tile + TILE);
        if (mask.trimRows(head, strip.start(), strip.columns(), Math.max(start, tile), tileEnd)) {
          long query = mask.start;
          int queries = (int) (mask.end - query);
          visited += computeTile(strip, head, query, queries);
          pass.order().await(item, firstStep + head, loop);
          dq.addToDq(w, strip.batchRow(), head, query, scores.scale);
        }
      }
    }
    pass.order().finish(item);
    finish(strip, kvHead);
    return visited;
  }

  /** Returns the first local query head whose KV head is this one or a later one. */
  private int firstHeadOf(int kvHead) {
    int low = 0;
    for (int high = heads; low < high; ) {
      int middle = (low + high) >>> 1;
      if (pass.call().kvHeadOf(middle) < kvHead) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  private void begin(ScoreStrip strip, int kvHead) {
    k.at(strip.batchRow(), kvHead);
    v.at(strip.batchRow(), kvHead);
    for (int column = 0; column < strip.columns(); column += PANEL) {
      transposer.pack(w, valuePanels, v, strip, column);
      transposer.pack(w, keyPanels, k, strip, column);
      dq.packKeys(w, transposer.rowBuffer, column);
    }
    Arrays.fill(w, dkPanels, dkPanels + TileSizes.stripSize(strip.columns(), k.dim), 0);
    Arrays.fill(w, dvPanels, dvPanels + TileSizes.stripSize(strip.columns(), v.dim), 0);
    dropout.setKeys(TileDropout.COLUMN_WORDS, strip.start(), strip.columns());
  }

  private long computeTile(ScoreStrip strip, int head, long query, int queries) {
    packQueries(strip.batchRow(), head, query, queries);
    dq.begin(queries);
    long visited = 0;
    for (int column = 0; column < strip.columns(); column += PANEL) {
      int columns = strip.columnsOfPanel(column);
      long key = strip.start() + column;
      if (mask.trimRows(head, key, columns, query, query + queries)) {
        int row = (int) (mask.start - query);
        int rows = (int) (mask.end - mask.start);
        int keys = TileSizes.panelOf(keyPanels, column, k.dim);
        scores.compute(w, queryTile + row * WIDE, keys, head, key, columns, query + row, rows);
        softmaxBackward(column, row, rows, dq.addPanel(w, column, columns, row, rows));
        addKeyGradient(dvPanels, v.dim, column, doutTile + row * WIDE, scores.panel, rows);
        addKeyGradient(dkPanels, k.dim, column, queryTile + row * WIDE, gradientPanel, rows);
        visited += (long) rows * columns;
      }
    }
    dq.flush(w);
    return visited;
  }

  private void packQueries(long batchRow, int head, long query, int queries) {
    q.at(batchRow, head).packWide(w, queryTile, query, queries);
    dout.at(batchRow, head).packWide(w, doutTile, query, queries);
    for (int row = 0; row < queries; row++) {
      float logSum = lse.get(batchRow, head, query + row);
      // A query that sees no key has lse −∞, which would give NaN weights. +∞ gives weights of 0.
      w[lseTile + row] = logSum == Float.NEGATIVE_INFINITY ? Float.POSITIVE_INFINITY : logSum;
      w[deltaTile + row] = delta.get(batchRow, head, query + row);
    }
    dropout.setQueries(TileDropout.ROW_WORDS, batchRow, head, query, queries);
  }

  /** Replaces the scores with P, and writes dS to the gradient panel and to {@code wide}. */
  private void softmaxBackward(int column, int row, int rows, int wide) {
    int values = TileSizes.panelOf(valuePanels, column, v.dim);
    for (int r = 0; r < rows; r += GROUP) {
      kernels.multiply(
          w, gradientPanel + r * PANEL, PANEL, doutTile + (row + r) * WIDE, values, v.dim, false);
    }
    if (dropout.active) {
      dropout.computeFactors(w, column, row, rows);
      kernels.scale(w, gradientPanel, dropout.factors, rows);
    }
    kernels.softmaxGradient(
        w,
        scores.panel,
        gradientPanel,
        wide,
        rows,
        lseTile + row,
        deltaTile + row,
        scores.deferredScale);
    if (dropout.active) {
      kernels.scale(w, scores.panel, dropout.factors, rows);
    }
    if (scores.isCapped()) {
      kernels.scale(w, gradientPanel, scores.capDerivatives, rows);
      for (int r = 0; r < rows; r++) {
        System.arraycopy(w, gradientPanel + r * PANEL, w, wide + r * WIDE, PANEL);
      }
    }
  }

  private void addKeyGradient(int panels, int dim, int column, int wide, int weights, int rows) {
    int panel = TileSizes.panelOf(panels, column, dim);
    for (int d = 0; d < dim; d += GROUP) {
      kernels.multiplyTransposed(w, panel + d * PANEL, ones, wide + d, weights, rows);
    }
  }

  private void finish(ScoreStrip strip, int kvHead) {
    unpack(dk.at(strip.batchRow(), kvHead), dkPanels, strip, scores.scale);
    unpack(dv.at(strip.batchRow(), kvHead), dvPanels, strip, 1);
  }

  private void unpack(HeadRows gradient, int panels, ScoreStrip strip, float factor) {
    for (int column = 0; column < strip.columns(); column += PANEL) {
      transposer.toRows(w, panels, gradient.dim, column, factor);
      transposer.write(w, gradient, strip, column, pass.accumulate());
    }
  }
}
