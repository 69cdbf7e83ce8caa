package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;

import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.layout.MatmulOperands;
import java.lang.foreign.MemorySegment;

/**
 * One thread's part of a matrix-vector product (GEMV): A is one row and B has contiguous columns,
 * as in a linear layer applied to one token. The work is memory-bound, so B is read in place and
 * never packed.
 */
final class CpuGemv {
  /** The inner axis is summed in parts of this length, whatever the number of threads. */
  private static final int DEPTH = 2048;

  private static final int COLUMNS = 256;

  /** Below this, waking another thread takes longer than the product. */
  private static final long SMALL_BYTES = 1 << 19;

  private final MatmulOperands product;
  private final MatrixAccess a;
  private final MatrixAccess c;
  private final MemorySegment b;
  private final float[] line;
  private final float[] sums = new float[COLUMNS];
  private final GemvBlock[] parts;

  // Offsets into w.
  private final int[] vectors;
  private final int dots;
  private final float[] w;
  private long batchRead = -1;

  private CpuGemv(MatmulOperands product, GemvKernels kernels) {
    this.product = product;
    long inner = product.a().size(2);
    line = new float[Math.clamp(inner, COLUMNS, DEPTH)];
    a = new MatrixAccess(product.a(), line.length);
    c = new MatrixAccess(product.c(), COLUMNS);
    b = INTERNALS.span(product.b());
    var workspace = new Workspace();
    int partials = GemvBlock.reservePartials(workspace);
    parts = new GemvBlock[(int) Math.ceilDiv(inner, DEPTH)];
    vectors = new int[parts.length];
    for (int i = 0; i < parts.length; i++) {
      parts[i] = new GemvBlock(kernels, product.b().dtype(), depthOf(i), partials);
      vectors[i] = workspace.reserve(parts[i].floats());
    }
    dots = workspace.reserve(COLUMNS + Panels.LANES);
    w = workspace.array();
  }

  /** Returns whether the operands have this form, and A's row fits in a thread's workspace. */
  static boolean supports(MatmulOperands product) {
    long inner = product.a().size(2);
    return product.c().size(1) == 1
        && product.b().stride(1) == 1
        && product.b().stride(2) >= 0
        && inner > 1
        && inner <= 1 << 19;
  }

  static void run(MatmulOperands product, Workers workers) {
    long columns = product.c().size(2);
    long across = Math.ceilDiv(columns, COLUMNS);
    long items = product.c().size(0) * across;
    GemvKernels kernels =
        GemvKernels.choose(
            ElementPacking.of(product.b().dtype()),
            2.0 * (double) product.b().elementCount(),
            workers);
    long step = product.b().byteSize() < SMALL_BYTES ? items : 1;
    INTERNALS.forEachInBurst(
        workers,
        items / step,
        _ -> {
          var worker = new CpuGemv(product, kernels);
          return first -> {
            for (long item = first; item < first + step; item++) {
              long column = item % across * COLUMNS;
              worker.compute(item / across, column, (int) Math.min(COLUMNS, columns - column));
            }
          };
        });
  }

  private int depthOf(int part) {
    return (int) Math.min(DEPTH, product.a().size(2) - (long) part * DEPTH);
  }

  private void compute(long batch, long column, int columns) {
    long stride = product.b().stride(2);
    long first = batch * product.b().stride(0) + column * stride;
    int pitch = Math.ceilDiv(columns, GemvBlock.RUNS);
    for (int part = 0; part < parts.length; part++) {
      long k = (long) part * DEPTH;
      if (batch != batchRead) {
        a.readRow(batch, 0, k, line, 0, depthOf(part));
        parts[part].arrange(w, vectors[part], line);
      }
      parts[part].begin(pitch);
      for (int start = 0; start < columns; start += pitch) {
        parts[part].add(b, first + start * stride + k, stride, Math.min(pitch, columns - start));
      }
      parts[part].dots(w, dots, vectors[part]);
      for (int i = 0; i < columns; i++) {
        sums[i] = part == 0 ? w[dots + i] : sums[i] + w[dots + i];
      }
    }
    batchRead = batch;
    c.updateRow(c.indexOf(batch, 0, column), product.alpha(), sums, product.beta(), line, columns);
  }
}
