package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;

import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.layout.MatmulOperands;
import java.util.Arrays;
import java.util.function.Function;
import java.util.function.LongConsumer;

/**
 * One thread's part of a matrix product on the CPU. A work item is one tile of C, which is summed
 * in f32 over blocks of the inner axis. Blocks of A and B are packed into the forms of {@link
 * Panels}, and stay in the L2 cache. One slice of a panel of B stays in the L1 cache while the rows
 * of A stream past it.
 */
public final class CpuMatmul {
  private static final int DEPTH = Panels.WIDEST;

  /**
   * The inner axis is summed in slices of this length. Nothing else affects the order of additions,
   * so the tile sizes can depend on the number of threads without changing the bits.
   */
  private static final int SLICE = 128;

  private static final int MAX_TILE_ROWS = 128 * GROUP;
  private static final int MAX_TILE_COLUMNS = 256;
  private static final int ROWS_PACKED = 16 * GROUP;

  /** Below this, waking another thread takes longer than the product. */
  private static final double SMALL_FLOPS = 4e6;

  private static final GemmKernels SCALAR = new ScalarGemmKernels();
  private static final GemmKernels FASTEST = Panels.HAS_VECTORS ? new VectorGemmKernels() : SCALAR;

  private final MatmulOperands product;
  private final GemmKernels kernels;
  private final Workers.Loop loop;
  private final MatrixAccess a;
  private final MatrixAccess b;
  private final MatrixAccess c;
  private final float[] line = new float[Math.max(MAX_TILE_COLUMNS, DEPTH)];
  private final float[] old = new float[MAX_TILE_COLUMNS];

  // Offsets into w.
  private final int packedA;
  private final int packedB;
  private final int sums;
  private final int ones;
  private final float[] w;

  private CpuMatmul(MatmulOperands product, GemmKernels kernels, Workers.Loop loop) {
    this.product = product;
    this.kernels = kernels;
    this.loop = loop;
    a = new MatrixAccess(product.a(), DEPTH);
    b = new MatrixAccess(product.b(), line.length);
    c = new MatrixAccess(product.c(), MAX_TILE_COLUMNS);
    var workspace = new Workspace();
    packedA = workspace.reserve(DEPTH * WIDE);
    packedB = workspace.reserve(DEPTH * MAX_TILE_COLUMNS);
    sums = workspace.reserve(MAX_TILE_ROWS * MAX_TILE_COLUMNS);
    ones = workspace.reserve(PANEL);
    w = workspace.array();
    Arrays.fill(w, ones, ones + PANEL, 1);
  }

  public static void run(MatmulOperands given, Workers workers) {
    if (CpuGemv.supports(given)) {
      CpuGemv.run(given, workers);
      return;
    }
    MatmulOperands product = MatrixAccess.prefersColumns(given.c()) ? given.transposed() : given;
    long batch = product.c().size(0);
    long m = product.c().size(1);
    long n = product.c().size(2);
    double flops = 2.0 * (double) product.c().elementCount() * (double) product.a().size(2);
    GemmKernels kernels =
        VectorWarmup.isReady(VectorWarmup.GEMM_KERNELS, flops, workers) ? FASTEST : SCALAR;

    int width = partSize(n, Math.ceilDiv(n, MAX_TILE_COLUMNS), PANEL);
    long tileColumns = Math.ceilDiv(n, width);
    int height = height(m, batch * tileColumns, flops < SMALL_FLOPS ? 1 : workers.threads());
    long tileRows = Math.ceilDiv(m, height);
    Function<Workers.Loop, LongConsumer> perThread =
        loop -> {
          var worker = new CpuMatmul(product, kernels, loop);
          return item -> {
            long row = item / tileColumns % tileRows * height;
            long column = item % tileColumns * width;
            int rows = (int) Math.min(height, m - row);
            int columns = (int) Math.min(width, n - column);
            worker.compute(new Tile(item / tileColumns / tileRows, row, column, rows, columns));
          };
        };
    if (flops < SMALL_FLOPS) {
      INTERNALS.forEachWithoutQueueing(workers, batch * tileRows * tileColumns, perThread);
    } else {
      workers.forEach(batch * tileRows * tileColumns, perThread);
    }
  }

  /**
   * Returns the rows of a tile. Tall tiles pack B less often. But while there are fewer than 8
   * tiles per thread, tiles are made shorter until their count divides evenly among the threads.
   */
  private static int height(long rows, long strips, int threads) {
    long tileRows = Math.ceilDiv(rows, MAX_TILE_ROWS);
    while (tileRows * strips < 8L * threads
        && tileRows * strips % threads != 0
        && rows / tileRows > 4L * GROUP) {
      tileRows++;
    }
    return partSize(rows, tileRows, GROUP);
  }

  private static int partSize(long size, long parts, int unit) {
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
      packB(tile, k, depth);
      for (int first = 0; first < tile.rows(); first += ROWS_PACKED) {
        int rows = Math.min(ROWS_PACKED, tile.rows() - first);
        packA(tile.batch(), tile.row() + first, rows, k, depth, byColumns);
        for (int panel = 0; panel < tile.panels(); panel++) {
          int from = packedB + panel * depth * PANEL;
          add(sumsOf(tile, first, panel), rows, from, depth, byColumns, k > 0);
        }
      }
    }
    for (int row = 0; row < tile.rows(); row++) {
      store(tile, row);
    }
  }

  /** Returns the offset of one row of a panel's sums, which are stored in the order of use. */
  private int sumsOf(Tile tile, int row, int panel) {
    int within = row % ROWS_PACKED;
    return sums + ((row - within) * tile.panels() + panel * ROWS_PACKED + within) * PANEL;
  }

  private void packA(long batch, long row, int rows, long k, int depth, boolean byColumns) {
    if (byColumns) {
      for (int i = 0; i < depth; i++) {
        a.readColumn(batch, row, k + i, w, packedA + i * WIDE, rows);
      }
    } else {
      for (int i = 0; i < rows; i++) {
        a.readRow(batch, row + i, k, w, packedA + i * WIDE, depth);
      }
    }
  }

  private void packB(Tile tile, long k, int depth) {
    if (MatrixAccess.prefersColumns(product.b())) {
      for (int first = 0; first < tile.columns(); first += PANEL) {
        for (int i = 0; i < Math.min(PANEL, tile.columns() - first); i++) {
          b.readColumn(tile.batch(), k, tile.column() + first + i, w, packedA + i * WIDE, depth);
        }
        // A's area serves as scratch, since A is packed later. toPanel may write past this panel's
        // end, into the next one, which is also packed later.
        kernels.toPanel(w, packedB + first * depth, packedA, depth);
      }
      return;
    }
    for (int row = 0; row < depth; row++) {
      b.readRow(tile.batch(), k + row, tile.column(), line, 0, tile.columns());
      for (int panel = 0; panel < tile.panels(); panel++) {
        System.arraycopy(line, panel * PANEL, w, packedB + (panel * depth + row) * PANEL, PANEL);
      }
    }
  }

  /** Multiplies the packed rows of A by one panel of B. */
  private void add(int to, int rows, int panel, int depth, boolean byColumns, boolean accumulate) {
    for (int k = 0; k < depth; k += SLICE) {
      int slice = Math.min(SLICE, depth - k);
      int from = panel + k * PANEL;
      for (int row = 0; row < rows; row += GROUP) {
        int at = to + row * PANEL;
        if (byColumns) {
          kernels.multiplyTransposed(w, at, ones, packedA + k * WIDE + row, from, slice);
        } else {
          kernels.multiply(
              w, at, PANEL, packedA + row * WIDE + k, from, slice, accumulate || k > 0);
        }
      }
    }
  }

  private void store(Tile tile, int row) {
    for (int panel = 0; panel < tile.panels(); panel++) {
      System.arraycopy(w, sumsOf(tile, row, panel), line, panel * PANEL, PANEL);
    }
    long index = c.indexOf(tile.batch(), tile.row() + row, tile.column());
    c.updateRow(index, product.alpha(), line, product.beta(), old, tile.columns());
  }
}
