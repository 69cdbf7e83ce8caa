package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.internal.Siblings.MEMORY;

import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.layout.MatmulOperands;
import java.util.Arrays;
import java.util.function.Function;
import java.util.function.LongConsumer;

/**
 * One thread's part of a product on the CPU. A work item is one tile of C, which is summed in f32
 * over blocks of the inner axis. Blocks of A and B are packed, and stay in the second-level cache.
 * A's rows stream past a slice of one of B's panels in the first.
 */
public final class CpuMatmul {
  private static final int DEPTH = Panels.WIDEST;

  /** Sums are grouped by this alone, so the tiles may follow the number of threads. */
  private static final int SLICE = 128;

  private static final int TALLEST = 128 * GROUP;
  private static final int WIDEST = 256;
  private static final int ROWS_PACKED = 16 * GROUP;

  /** Below this, waking another thread takes longer than the product. */
  private static final double SMALL_FLOPS = 4e6;

  private static final PanelProducts SCALAR = new ScalarProducts();
  private static final PanelProducts FASTEST = Panels.HAS_VECTORS ? new VectorProducts() : SCALAR;

  private final MatmulOperands product;
  private final PanelProducts kernels;
  private final Workers.Loop loop;
  private final MatrixAccess a;
  private final MatrixAccess b;
  private final MatrixAccess c;
  private final float[] line = new float[Math.max(WIDEST, DEPTH)];
  private final float[] old = new float[WIDEST];

  // Offsets into w.
  private final int left;
  private final int right;
  private final int sums;
  private final int ones;
  private final float[] w;

  private CpuMatmul(MatmulOperands product, PanelProducts kernels, Workers.Loop loop) {
    this.product = product;
    this.kernels = kernels;
    this.loop = loop;
    a = new MatrixAccess(product.a(), DEPTH);
    b = new MatrixAccess(product.b(), line.length);
    c = new MatrixAccess(product.c(), WIDEST);
    var workspace = new Workspace();
    left = workspace.reserve(DEPTH * WIDE);
    right = workspace.reserve(DEPTH * WIDEST);
    sums = workspace.reserve(TALLEST * WIDEST);
    ones = workspace.reserve(PANEL);
    w = workspace.array();
    Arrays.fill(w, ones, ones + PANEL, 1);
  }

  public static void run(MatmulOperands given, Workers workers) {
    if (CpuGemv.takes(given)) {
      CpuGemv.run(given, workers);
      return;
    }
    MatmulOperands product = MatrixAccess.prefersColumns(given.c()) ? given.transposed() : given;
    long batch = product.c().size(0);
    long m = product.c().size(1);
    long n = product.c().size(2);
    double flops = 2.0 * (double) product.c().elementCount() * (double) product.a().size(2);
    PanelProducts kernels =
        VectorWarmup.isReady(VectorWarmup.PRODUCTS, flops, workers) ? FASTEST : SCALAR;

    int width = evenPart(n, Math.ceilDiv(n, WIDEST), PANEL);
    long across = Math.ceilDiv(n, width);
    int height = height(m, batch * across, flops < SMALL_FLOPS ? 1 : workers.threads());
    long down = Math.ceilDiv(m, height);
    Function<Workers.Loop, LongConsumer> perThread =
        loop -> {
          var worker = new CpuMatmul(product, kernels, loop);
          return item -> {
            long row = item / across % down * height;
            long column = item % across * width;
            worker.compute(
                new Tile(
                    item / across / down,
                    row,
                    column,
                    (int) Math.min(height, m - row),
                    (int) Math.min(width, n - column)));
          };
        };
    if (flops < SMALL_FLOPS) {
      MEMORY.forEachWithoutQueueing(workers, batch * down * across, perThread);
    } else {
      workers.forEach(batch * down * across, perThread);
    }
  }

  /** Tall tiles pack B less often, but few tiles must come out even over the threads. */
  private static int height(long rows, long strips, int threads) {
    long down = Math.ceilDiv(rows, TALLEST);
    while (down * strips < 8L * threads
        && down * strips % threads != 0
        && rows / down > 4L * GROUP) {
      down++;
    }
    return evenPart(rows, down, GROUP);
  }

  private static int evenPart(long size, long parts, int unit) {
    return (int) Math.ceilDiv(size, parts * unit) * unit;
  }

  private record Tile(long batch, long row, long column, int rows, int columns) {
    int panels() {
      return Math.ceilDiv(columns, PANEL);
    }
  }

  private void compute(Tile tile) {
    long inner = product.a().size(2);
    boolean byColumns = MatrixAccess.prefersColumns(product.a());
    if (byColumns || inner == 0) {
      int rows = Math.ceilDiv(tile.rows(), ROWS_PACKED) * ROWS_PACKED;
      Arrays.fill(w, sums, sumsOf(tile, rows, 0), 0);
    }
    for (long k = 0; k < inner; k += DEPTH) {
      loop.checkRunning();
      int depth = (int) Math.min(DEPTH, inner - k);
      packRight(tile, k, depth);
      for (int first = 0; first < tile.rows(); first += ROWS_PACKED) {
        int rows = Math.min(ROWS_PACKED, tile.rows() - first);
        packLeft(tile.batch(), tile.row() + first, rows, k, depth, byColumns);
        for (int panel = 0; panel < tile.panels(); panel++) {
          int from = right + panel * depth * PANEL;
          add(sumsOf(tile, first, panel), rows, from, depth, byColumns, k > 0);
        }
      }
    }
    for (int row = 0; row < tile.rows(); row++) {
      store(tile, row);
    }
  }

  /** Returns where a row of a panel's sums starts. They lie in the order of their use. */
  private int sumsOf(Tile tile, int row, int panel) {
    int within = row % ROWS_PACKED;
    return sums + ((row - within) * tile.panels() + panel * ROWS_PACKED + within) * PANEL;
  }

  private void packLeft(long batch, long row, int rows, long k, int depth, boolean byColumns) {
    if (byColumns) {
      for (int i = 0; i < depth; i++) {
        a.readColumn(batch, row, k + i, w, left + i * WIDE, rows);
      }
    } else {
      for (int i = 0; i < rows; i++) {
        a.readRow(batch, row + i, k, w, left + i * WIDE, depth);
      }
    }
  }

  private void packRight(Tile tile, long k, int depth) {
    if (MatrixAccess.prefersColumns(product.b())) {
      for (int first = 0; first < tile.columns(); first += PANEL) {
        for (int i = 0; i < Math.min(PANEL, tile.columns() - first); i++) {
          b.readColumn(tile.batch(), k, tile.column() + first + i, w, left + i * WIDE, depth);
        }
        // A is packed later, and so is the next panel, into which this may spill.
        kernels.toPanel(w, right + first * depth, left, depth);
      }
      return;
    }
    for (int row = 0; row < depth; row++) {
      b.readRow(tile.batch(), k + row, tile.column(), line, 0, tile.columns());
      for (int panel = 0; panel < tile.panels(); panel++) {
        System.arraycopy(line, panel * PANEL, w, right + (panel * depth + row) * PANEL, PANEL);
      }
    }
  }

  /** Multiplies the packed rows of A by one panel of B. */
  private void add(int to, int rows, int panel, int depth, boolean byColumns, boolean begun) {
    for (int k = 0; k < depth; k += SLICE) {
      int slice = Math.min(SLICE, depth - k);
      int from = panel + k * PANEL;
      for (int row = 0; row < rows; row += GROUP) {
        int at = to + row * PANEL;
        if (byColumns) {
          kernels.multiplyTransposed(w, at, ones, left + k * WIDE + row, from, slice);
        } else {
          kernels.multiply(w, at, PANEL, left + row * WIDE + k, from, slice, begun || k > 0);
        }
      }
    }
  }

  private void store(Tile tile, int row) {
    for (int panel = 0; panel < tile.panels(); panel++) {
      System.arraycopy(w, sumsOf(tile, row, panel), line, panel * PANEL, PANEL);
    }
    float alpha = product.alpha();
    float beta = product.beta();
    int columns = tile.columns();
    if (beta != 0) {
      c.readRow(tile.batch(), tile.row() + row, tile.column(), old, 0, columns);
      for (int i = 0; i < columns; i++) {
        line[i] = alpha * line[i] + beta * old[i];
      }
    } else if (alpha != 1) {
      for (int i = 0; i < columns; i++) {
        line[i] *= alpha;
      }
    }
    c.writeRow(tile.batch(), tile.row() + row, tile.column(), line, columns);
  }
}
