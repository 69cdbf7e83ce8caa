package io.github.ulysses4j.memory.cpu;

import io.github.ulysses4j.memory.Workers;
import java.lang.foreign.MemorySegment;

/**
 * Products of one vector with rows that are read in place, from native segments. The {@code int}
 * arguments are offsets into {@code w}, where a vector lies part by part, as the words unpack.
 *
 * <p>They read four runs of rows at once, since processors prefetch a few long streams far better
 * than one, or than many short ones. The vector and scalar implementations give the same bits.
 *
 * <p>Runs of bytes are quantized, each in its own way. So for those, {@code x} and {@code sum} are
 * four consecutive vectors, one for each run.
 */
public interface RowKernels {
  /**
   * The floats of one row's partial dots, of all four runs in turn. They make one stream of stores.
   */
  int ROW = 4 * Panels.LANES;

  /** Returns the kernels for a call of about this size, after any warm-up that it is worth. */
  static RowKernels choose(RowFormat format, double flops, Workers workers) {
    return Panels.HAS_VECTORS
            && VectorWarmup.isReady(VectorRowKernels.exercises(format), flops, workers)
        ? VectorRowKernels.INSTANCE
        : ScalarRowKernels.INSTANCE;
  }

  /** At least one row, {@code stride} bytes apart from byte {@code first}. */
  record Run(MemorySegment memory, long first, long stride, int count) {
    /** The last row stands in for those past the end. */
    long offsetOf(int row) {
      return first + Math.min(row, count - 1) * stride;
    }
  }

  /** The rows of one call, each of so many vectors of words. */
  record Rows(RowFormat format, int vectors, Run a, Run b, Run c, Run d) {
    /** Returns how far apart the runs' results and weights lie. */
    int pitch() {
      return Math.max(Math.max(a.count(), b.count()), Math.max(c.count(), d.count()));
    }

    /** Returns how far apart the runs' own vectors lie, or 0 if the runs share one. */
    int vectorSpacing() {
      return format == RowFormat.QUADS ? vectors * format.parts * Panels.LANES : 0;
    }
  }

  /** Writes, for each row, a vector whose lanes add up to its product with {@code x}. */
  void partialDots(float[] w, int partials, int x, Rows rows);

  /**
   * Adds up the lanes of each of one run's partial dots, in a fixed order, which the Vector API's
   * own reduction lacks. It overwrites them, and writes whole vectors of sums.
   */
  void sumLanes(float[] w, int sums, int partials, int count);

  /** Adds each row times its weight to {@code sum}. Weights past a run's end must be 0. */
  void addWeighted(float[] w, int sum, int weights, Rows rows);
}
