package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;

import io.github.ulysses4j.memory.Tensor;

/**
 * Reads and writes parts of the rows and columns of a {@code [batch, rows, columns]} tensor, as
 * floats. Each thread needs its own instance.
 */
final class MatrixAccess {
  private final FloatCopier copier;
  private final long batchStride;
  private final long rowStride;
  private final long columnStride;

  MatrixAccess(Tensor matrices, int longestRun) {
    copier = new FloatCopier(INTERNALS.span(matrices), matrices.dtype(), longestRun);
    batchStride = matrices.stride(0);
    rowStride = matrices.stride(1);
    columnStride = matrices.stride(2);
  }

  /** Returns whether the columns are contiguous and the rows are not. */
  static boolean prefersColumns(Tensor matrices) {
    boolean bulkRows = matrices.stride(2) == 1 && matrices.size(2) > 1;
    return !bulkRows && matrices.stride(1) == 1;
  }

  void readRow(long batch, long row, long column, float[] into, int at, int count) {
    read(indexOf(batch, row, column), columnStride, into, at, count);
  }

  void readColumn(long batch, long row, long column, float[] into, int at, int count) {
    read(indexOf(batch, row, column), rowStride, into, at, count);
  }

  /**
   * Replaces part of a row with {@code alpha * sums + beta * row}. It overwrites {@code sums}, and
   * uses {@code old} as scratch.
   */
  void updateRow(long index, float alpha, float[] sums, float beta, float[] old, int count) {
    if (beta != 0) {
      read(index, columnStride, old, 0, count);
      for (int i = 0; i < count; i++) {
        sums[i] = alpha * sums[i] + beta * old[i];
      }
    } else if (alpha != 1) {
      for (int i = 0; i < count; i++) {
        sums[i] *= alpha;
      }
    }
    if (columnStride == 1) {
      copier.write(index, sums, 0, count);
      return;
    }
    for (int i = 0; i < count; i++) {
      copier.write(index + i * columnStride, sums, i, 1);
    }
  }

  private void read(long index, long step, float[] into, int at, int count) {
    if (step == 1) {
      copier.read(index, into, at, count);
      return;
    }
    for (int i = 0; i < count; i++) {
      copier.read(index + i * step, into, at + i, 1);
    }
  }

  long indexOf(long batch, long row, long column) {
    return batch * batchStride + row * rowStride + column * columnStride;
  }
}
