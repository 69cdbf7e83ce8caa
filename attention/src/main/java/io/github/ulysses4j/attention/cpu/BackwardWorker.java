package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.RowStatistics;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.cpu.kernels.WideTile;
import io.github.ulysses4j.attention.cpu.scores.ScoreMatrix;
import io.github.ulysses4j.attention.cpu.scores.ScorePanel;
import io.github.ulysses4j.attention.cpu.scores.ScoreStrip;
import io.github.ulysses4j.attention.cpu.scores.TileMask;
import io.github.ulysses4j.attention.cpu.scores.TokenHoles;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * One thread's part of a backward pass. A work item is a strip of keys of one KV head. The item
 * alone writes those keys' dK and dV. It also adds to dbias, and to the dQ of every query that sees
 * them, in the order that {@link SumOrder} sets. The keys run along the vector lanes, so the five
 * products are S = Q Kᵀ, dP = dO Vᵀ, dVᵀ += dOᵀ P, dKᵀ += Qᵀ dS and dQ += dS K.
 */
final class BackwardWorker {
  /** What all workers of a pass share. They always add to {@code into.dq()}, which must be f32. */
  record Pass(
      ScoreMatrix matrix,
      Tensor dout,
      Tensor lse,
      Tensor delta,
      Gradients into,
      boolean accumulate,
      SumOrder order) {}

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
  private final PanelTransposer keyTransposer;
  private final PanelTransposer valueTransposer;
  private final DqAccumulator dq;
  private final @Nullable BiasGradient dbias;

  private final float[] w;
  private final int keyPanels;
  private final int valuePanels;
  private final int dkPanels;
  private final int dvPanels;
  private final WideTile queryTile;
  private final WideTile doutTile;
  private final int lseTile;
  private final int deltaTile;
  private final int gradientPanel;
  private final int ones;

  BackwardWorker(Pass pass, PanelKernels kernels, int width, Workers.Loop loop) {
    this.pass = pass;
    this.kernels = kernels;
    this.loop = loop;
    AttentionCall call = pass.matrix().call();
    heads = (int) call.q().size(2);
    q = new HeadRows(call.q());
    k = new HeadRows(call.k());
    v = new HeadRows(call.v());
    dout = new HeadRows(pass.dout());
    dk = new HeadRows(pass.into().dk());
    dv = new HeadRows(pass.into().dv());
    lse = RowStatistics.of(pass.lse());
    delta = RowStatistics.of(pass.delta());

    var workspace = new Workspace();
    scores = new ScorePanel(pass.matrix(), kernels, workspace);
    mask = scores.mask;
    gradientPanel = workspace.reserve(TileSizes.panelSize(TILE));
    dropout = new TileDropout(call, kernels, workspace);
    keyTransposer = new PanelTransposer(k.dim, kernels, workspace);
    valueTransposer =
        v.dim == k.dim ? keyTransposer : new PanelTransposer(v.dim, kernels, workspace);
    dq = new DqAccumulator(pass.into().dq(), kernels, width, workspace);
    Tensor biasSums = pass.into().dbias().orElse(null);
    dbias =
        biasSums == null ? null : new BiasGradient(pass, biasSums, kernels, width, loop, workspace);
    keyPanels = workspace.reserve(TileSizes.stripSize(width, k.dim));
    dkPanels = workspace.reserve(TileSizes.stripSize(width, k.dim));
    valuePanels = workspace.reserve(TileSizes.stripSize(width, v.dim));
    dvPanels = workspace.reserve(TileSizes.stripSize(width, v.dim));
    queryTile = new WideTile(TILE, q.dim, kernels, workspace);
    doutTile = new WideTile(TILE, v.dim, kernels, workspace);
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
    int firstHead = firstHeadOf(kvHead);
    int endHead = firstHeadOf(kvHead + 1);
    if (dbias != null) {
      dbias.begin(item, firstHead);
    }
    boolean isSeen = scores.begin(strip);
    long visited = isSeen ? visitTiles(item, firstHead, endHead) : 0;
    if (dbias != null) {
      dbias.finish(endHead);
    }
    pass.order().finish(item);
    if (isSeen) {
      finish(strip, kvHead);
    } else {
      writeEmpty(strip, kvHead);
    }
    return visited;
  }

  private long visitTiles(int item, int firstHead, int endHead) {
    ScoreStrip strip = pass.order().strip(item);
    long start = mask.start();
    long end = mask.end();
    begin(strip, pass.order().kvHead(item));
    long visited = 0;
    // Go from the last tile to the first. Under a causal mask every strip sees the last tile, so
    // all strips start there together, and seldom wait for each other to add to dQ.
    while (mask.trimForAllHeads(strip, start, end)) {
      long endQuery = mask.end();
      start = mask.start();
      end = Math.max(start, pass.matrix().tileStart(endQuery - 1));
      for (int head = firstHead; head < endHead; head++) {
        loop.checkRunning();
        visited += takeStep(item, head, end, endQuery);
      }
    }
    return visited;
  }

  /** Does one head's queries of a tile, and returns how many scores it computed. */
  private long takeStep(int item, int head, long firstQuery, long endQuery) {
    ScoreMatrix matrix = pass.matrix();
    long laterTiles = (matrix.call().q().size(1) - matrix.tileStart(firstQuery)) / TILE;
    long firstStep = laterTiles * heads;
    pass.order().advance(item, firstStep + head);
    ScoreStrip strip = pass.order().strip(item);
    if (!mask.trimRows(head, strip.start(), strip.columns(), firstQuery, endQuery)) {
      return 0;
    }
    long query = mask.start();
    int queries = (int) (mask.end() - query);
    if (dbias != null) {
      dbias.beginTile(head, query, queries, firstStep + heads - 1);
    }
    long visited = computeTile(strip, head, query, queries);
    pass.order().await(item, firstStep + head, loop);
    dq.addToDq(w, strip.batchRow(), head, query, scores.scale);
    return visited;
  }

  /** Returns the first local query head whose KV head is this one or a later one. */
  private int firstHeadOf(int kvHead) {
    int low = 0;
    for (int high = heads; low < high; ) {
      int middle = (low + high) >>> 1;
      if (pass.matrix().call().kvHeadOf(middle) < kvHead) {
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
      valueTransposer.pack(w, valuePanels, v, mask.keyHoles, strip, column);
      keyTransposer.pack(w, keyPanels, k, mask.keyHoles, strip, column);
      dq.packKeys(w, keyTransposer.tokens, column);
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
        int row = (int) (mask.start() - query);
        int rows = (int) (mask.end() - mask.start());
        int keys = TileSizes.panelOf(keyPanels, column, k.dim);
        scores.compute(w, queryTile, row, keys, head, key, columns);
        softmaxBackward(column, row, rows, dq.addPanel(w, column, columns, row, rows));
        int dvPanel = TileSizes.panelOf(dvPanels, column, v.dim);
        doutTile.addWeighted(w, dvPanel, ones, row, rows, scores.panel);
        int dkPanel = TileSizes.panelOf(dkPanels, column, k.dim);
        queryTile.addWeighted(w, dkPanel, ones, row, rows, gradientPanel);
        visited += (long) rows * columns;
      }
    }
    dq.flush(w);
    if (dbias != null) {
      dbias.endTile(w);
    }
    return visited;
  }

  private void packQueries(long batchRow, int head, long query, int queries) {
    queryTile.pack(w, q.at(batchRow, head), query, queries);
    doutTile.pack(w, dout.at(batchRow, head), query, queries);
    for (int row = 0; row < queries; row++) {
      float logSum = lse.get(batchRow, head, query + row);
      // A query that sees no key has lse −∞, which would give NaN weights. +∞ gives weights of 0.
      w[lseTile + row] = logSum == Float.NEGATIVE_INFINITY ? Float.POSITIVE_INFINITY : logSum;
      w[deltaTile + row] = delta.get(batchRow, head, query + row);
    }
    TokenHoles holes = mask.queryHoles;
    holes.clearIn(w, queryTile, query, queries);
    holes.clearIn(w, doutTile, query, queries);
    for (long hole = holes.next(query); hole < query + queries; hole = holes.next(hole + 1)) {
      w[deltaTile + (int) (hole - query)] = 0;
    }
    dropout.setQueries(TileDropout.ROW_WORDS, batchRow, head, query, queries);
  }

  /** Replaces the scores with P, and writes dS to the gradient panel and to {@code wide}. */
  private void softmaxBackward(int column, int row, int rows, int wide) {
    int values = TileSizes.panelOf(valuePanels, column, v.dim);
    doutTile.multiply(w, gradientPanel, row, rows, values);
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
    if (dbias != null) { // the bias is added after the cap, so its gradient is dS before the cap's
      dbias.addPanel(w, gradientPanel, column, row, rows);
    }
    if (scores.isCapped()) {
      kernels.scale(w, gradientPanel, scores.capDerivatives, rows);
      for (int r = 0; r < rows; r++) {
        System.arraycopy(w, gradientPanel + r * PANEL, w, wide + r * WIDE, PANEL);
      }
    }
  }

  private void finish(ScoreStrip strip, int kvHead) {
    unpack(keyTransposer, dk.at(strip.batchRow(), kvHead), dkPanels, strip, scores.scale);
    unpack(valueTransposer, dv.at(strip.batchRow(), kvHead), dvPanels, strip, 1);
  }

  private void unpack(
      PanelTransposer transposer, HeadRows gradient, int panels, ScoreStrip strip, float factor) {
    for (int column = 0; column < strip.columns(); column += PANEL) {
      transposer.toRows(w, panels, column, factor);
      transposer.write(w, gradient, strip, column, pass.accumulate());
    }
  }

  /** Writes the gradients of keys that no query sees, such as padding, without reading them. */
  private void writeEmpty(ScoreStrip strip, int kvHead) {
    if (!pass.accumulate()) {
      keyTransposer.writeZeros(w, dk.at(strip.batchRow(), kvHead), strip);
      valueTransposer.writeZeros(w, dv.at(strip.batchRow(), kvHead), strip);
    }
  }
}
