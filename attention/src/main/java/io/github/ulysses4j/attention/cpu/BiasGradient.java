package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.cpu.Panels.WIDEST;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.scores.ScoreStrip;
import io.github.ulysses4j.attention.cpu.scores.TermElements;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;

/**
 * Adds one thread's panels of dS to dbias, summed over the axes that the bias broadcasts. It
 * gathers a <i>chunk</i> at a time: the rows of one tile, and up to 256 keys.
 *
 * <p>Work items that share elements of dbias add to each tile in the order of {@link SumOrder}. If
 * the bias broadcasts over the queries, all tiles share their elements. An item then keeps its sums
 * until it ends, and adds them once the earlier items have ended.
 */
final class BiasGradient {
  private final SumOrder order;
  private final Workers.Loop loop;
  private final PanelKernels kernels;
  private final TermElements dbias;
  private final boolean sumsBatchRows;
  private final boolean sumsHeads;
  private final boolean sumsQueries;
  private final boolean sumsKeys;
  private final long allQueries;
  private final int chunk;

  /** See {@link #writesEachElementOnce}. */
  private final boolean replaces;

  /** If it replaces: for each head of the item, the query from which on all is written. */
  private final long[] writtenFrom;

  /** If the queries are summed: for each head of the item, a sum for each of its keys. */
  private final double[][] keySums;

  private int item;
  private int firstHead;

  private int head;
  private long lastStep;
  private long firstQuery;
  private int queries;

  // The chunk's columns of the strip. They are equal before a tile's first chunk.
  private int chunkStart;
  private int chunkEnd;

  BiasGradient(
      BackwardWorker.Pass pass,
      Tensor gradient,
      PanelKernels kernels,
      int width,
      Workers.Loop loop,
      Workspace workspace) {
    AttentionCall call = pass.matrix().call();
    order = pass.order();
    this.loop = loop;
    this.kernels = kernels;
    dbias = new TermElements(call, new DenseTerm(gradient));
    sumsBatchRows = gradient.size(0) == 1;
    sumsHeads = gradient.size(1) == 1;
    sumsQueries = gradient.size(2) == 1;
    sumsKeys = gradient.size(3) == 1;
    replaces = writesEachElementOnce(call, gradient, pass.accumulate());
    writtenFrom = new long[call.headsPerKvHead()];
    allQueries = call.q().size(1);
    chunk = workspace.reserve(TILE * WIDE);
    keySums = new double[sumsQueries ? call.headsPerKvHead() : 0][width];
  }

  /**
   * Returns whether a pass replaces a gradient that has one element for each of its scores. The
   * work items then write the zeros too, which saves a pass over memory. Any other gradient is
   * added to.
   */
  static boolean writesEachElementOnce(AttentionCall call, Tensor gradient, boolean accumulate) {
    long[] scores = {call.q().size(0), call.q().size(2), call.q().size(1), call.k().size(1)};
    return !accumulate && scores[2] > 1 && scores[3] > 1 && Arrays.equals(gradient.shape(), scores);
  }

  /** Starts a work item, whose query heads start at this one. */
  void begin(int nextItem, int itsFirstHead) {
    item = nextItem;
    firstHead = itsFirstHead;
    Arrays.fill(writtenFrom, allQueries);
    for (double[] sums : keySums) {
      Arrays.fill(sums, 0);
    }
  }

  /** Starts one head's queries of a tile, whose steps end with {@code tilesLastStep}. */
  void beginTile(int nextHead, long query, int count, long tilesLastStep) {
    head = nextHead;
    firstQuery = query;
    queries = count;
    lastStep = tilesLastStep;
    chunkStart = 0;
    chunkEnd = 0;
    clearUnwritten(head, query + count);
    writtenFrom[head - firstHead] = query;
  }

  /** Adds a panel of dS. The columns of a tile's panels must rise. */
  void addPanel(float[] w, int panel, int column, int row, int rows) {
    if (column >= chunkEnd) {
      closeChunk(w, column);
      openChunk(w, column);
    }
    int stride = sumsQueries ? 0 : WIDE;
    int sums = chunk + row * stride + column - chunkStart;
    kernels.scaleAndAdd(w, sums, stride, 1, panel, PANEL, rows);
  }

  private void openChunk(float[] w, int column) {
    chunkStart = column;
    chunkEnd = Math.min(order.strip(item).columns(), column + WIDEST);
    if (!sumsQueries) {
      awaitEarlierItems(lastStep);
    }
    if (sumsQueries || sumsKeys || replaces) {
      Arrays.fill(w, chunk, chunk + (sumsQueries ? 1 : queries) * WIDE, 0);
    } else {
      long first = index(head, firstQuery, column);
      dbias.read(w, chunk, first, dbias.queryStride, queries, dbias.keyStride, chunkEnd - column);
    }
  }

  void endTile(float[] w) {
    closeChunk(w, order.strip(item).columns());
  }

  /** Stores the chunk, if there is one. No panel lies between it and {@code nextColumn}. */
  private void closeChunk(float[] w, int nextColumn) {
    clear(head, firstQuery, firstQuery + queries, chunkEnd, nextColumn);
    int keys = chunkEnd - chunkStart;
    if (keys == 0) {
      return;
    }
    if (sumsQueries) {
      for (int key = 0; key < keys; key++) {
        keySums[head - firstHead][chunkStart + key] += w[chunk + key];
      }
    } else if (sumsKeys) {
      for (int row = 0; row < queries; row++) {
        double sum = 0;
        for (int key = 0; key < keys; key++) {
          sum += w[chunk + row * WIDE + key];
        }
        add(index(head, firstQuery + row, 0), sum);
      }
    } else {
      long first = index(head, firstQuery, chunkStart);
      dbias.write(w, chunk, first, dbias.queryStride, queries, dbias.keyStride, keys);
    }
  }

  /** Clears a head's queries from this one up to those that are written. */
  private void clearUnwritten(int ofHead, long query) {
    clear(ofHead, query, writtenFrom[ofHead - firstHead], 0, order.strip(item).columns());
  }

  /** Writes the zeros of scores that are not computed, if it replaces. */
  private void clear(int ofHead, long query, long endQuery, int column, int endColumn) {
    for (long each = query; replaces && column < endColumn && each < endQuery; each++) {
      dbias.clear(index(ofHead, each, column), dbias.keyStride, endColumn - column);
    }
  }

  /** Ends the work item, whose query heads end before this one. */
  void finish(int endHead) {
    for (int each = firstHead; each < endHead; each++) {
      clearUnwritten(each, 0);
    }
    if (!sumsQueries) {
      return;
    }
    awaitEarlierItems(SumOrder.LAST_STEP);
    int keys = order.strip(item).columns();
    for (int each = firstHead; each < endHead; each++) {
      double[] sums = keySums[each - firstHead];
      if (sumsKeys) {
        add(index(each, 0, 0), Arrays.stream(sums, 0, keys).sum());
      } else {
        for (int key = 0; key < keys; key++) {
          add(index(each, 0, key), sums[key]);
        }
      }
    }
  }

  private void awaitEarlierItems(long step) {
    order.awaitSharing(item, step, sumsHeads, this::sharesElements, loop);
  }

  private boolean sharesElements(ScoreStrip other) {
    ScoreStrip own = order.strip(item);
    return (sumsBatchRows || other.batchRow() == own.batchRow())
        && (sumsKeys || (other.start() < own.end() && own.start() < other.end()));
  }

  private long index(int ofHead, long query, int column) {
    ScoreStrip strip = order.strip(item);
    return dbias.index(strip.batchRow(), ofHead, query, strip.start() + column);
  }

  private void add(long index, double term) {
    dbias.set(index, (float) (dbias.get(index) + term));
  }
}
