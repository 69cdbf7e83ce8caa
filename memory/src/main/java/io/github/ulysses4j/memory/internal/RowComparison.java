package io.github.ulysses4j.memory.internal;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels.Kernel;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.List;

/**
 * Checks that the rows of a contiguous i64 matrix obey a {@link RowConstraint}, on the device that
 * holds the matrix. comparisons.cuh does the same on a GPU.
 */
public final class RowComparison {
  private static final int PARAMS_BYTES = 56;

  private RowComparison() {}

  /**
   * If the rows break the constraint, and the report is still all zeros, records one violation in
   * the report.
   *
   * @param report i64 {@code [3]}, which must be pinned if the rows are on a GPU. It receives the
   *     tag, the offending row plus 1, and the offending bit's number plus 1
   * @param firstBit the number by which to report a row's first bit
   */
  public static void run(
      Tensor report, long tag, RowConstraint constraint, Tensor rows, long firstBit) {
    long words = rows.size(1);
    if (words == 0) {
      return;
    }
    if (rows.device() instanceof CudaDevice gpu) {
      ByteBuffer struct = ByteBuffer.allocate(PARAMS_BYTES).order(LITTLE_ENDIAN);
      struct.putLong(INTERNALS.address(report)).putLong(INTERNALS.address(rows));
      struct.putLong(rows.size(0)).putLong(words).putLong(tag).putLong(firstBit);
      struct.putLong(constraint == RowConstraint.DISJOINT ? 1 : 0);
      int blocks = Math.toIntExact(Math.ceilDiv(words, ElementwiseKernels.THREADS));
      MemorySegment argument = MemorySegment.ofArray(struct.array());
      gpu.submit(
          List.of(report, rows),
          stream -> INTERNALS.kernels(gpu).launch(stream, Kernel.COMPARE_ROWS, blocks, argument));
      return;
    }
    MemorySegment memory = rows.segment();
    for (long word = 0; word < words && report.get(0) == 0; word++) {
      long seen = memory.getAtIndex(JAVA_LONG_UNALIGNED, word);
      for (long row = 1; row < rows.size(0); row++) {
        long bits = memory.getAtIndex(JAVA_LONG_UNALIGNED, row * words + word);
        long wrong = constraint == RowConstraint.DISJOINT ? bits & seen : bits ^ seen;
        if (wrong != 0) {
          long bit = firstBit + word * Long.SIZE + Long.numberOfTrailingZeros(wrong);
          report.segment().copyFrom(MemorySegment.ofArray(new long[] {tag, row + 1, bit + 1}));
          break;
        }
        seen |= bits;
      }
    }
  }
}
