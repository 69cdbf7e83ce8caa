package io.github.ulysses4j.memory.cpu;

import io.github.ulysses4j.memory.Workers;
import java.lang.foreign.MemorySegment;

/**
 * The matrix-vector kernels of GEMV and decoding. They read the matrix's rows in place, from native
 * segments. The {@code int} arguments are offsets into the workspace array {@code w}. A vector
 * there is stored in the order in which {@link ElementPacking} unpacks a row: see {@link
 * GemvBlock#arrange}.
 *
 * <p>A <i>run</i> is a sequence of evenly spaced rows. The kernels read four runs at once, since
 * processors prefetch a few long streams far better than one stream, or than many short ones. The
 * vector and scalar implementations give the same bits.
 *
 * <p>Each run of int8 rows has its own quantization scales. So for int8, {@code x} and {@code sum}
 * are four consecutive vectors, one for each run.
 */
public interface GemvKernels {
  /**
   * The stride between rows of partial dot products. Each row holds one vector for each of the four
   * runs, so that the stores form a single stream.
   */
  int ROW = 4 * Panels.LANES;

  /** Returns the vector kernels if {@link VectorWarmup} has them ready, else the scalar ones. */
  static GemvKernels choose(ElementPacking packing, double flops, Workers workers) {
    return Panels.HAS_VECTORS
            && VectorWarmup.isReady(VectorGemvKernels.exercises(packing), flops, workers)
        ? VectorGemvKernels.INSTANCE
        : ScalarGemvKernels.INSTANCE;
  }

  /** One or more rows, which start at byte {@code first} and are {@code stride} bytes apart. */
  record Run(MemorySegment memory, long first, long stride, int count) {
    /** Returns a row's byte offset. An index past the end gives the last row. */
    long offsetOf(int row) {
      return first + Math.min(row, count - 1) * stride;
    }
  }

  /** The four runs of one call. Each row is {@code vectors} SIMD vectors of 32-bit words long. */
  record Rows(ElementPacking packing, int vectors, Run a, Run b, Run c, Run d) {
    /** Returns the rows of the longest run. The runs' results or weights are that far apart. */
    int pitch() {
      return Math.max(Math.max(a.count(), b.count()), Math.max(c.count(), d.count()));
    }

    /** Returns the distance between the runs' vectors in {@code w}, or 0 if they share one. */
    int vectorSpacing() {
      return packing == ElementPacking.QUADS ? vectors * packing.parts * Panels.LANES : 0;
    }
  }

  /** Writes, for each row, a vector whose lanes add up to its product with {@code x}. */
  void partialDots(float[] w, int partials, int x, Rows rows);

  /**
   * Adds up the lanes of each of one run's partial dot products. It adds in a fixed order, which
   * the Vector API's own reduction does not promise. It overwrites the partial products, and may
   * write sums past {@code count}, up to a multiple of {@code LANES}.
   */
  void sumLanes(float[] w, int sums, int partials, int count);

  /** Adds each row times its weight to {@code sum}. Weights past a run's end must be 0. */
  void addWeighted(float[] w, int sum, int weights, Rows rows);
}
