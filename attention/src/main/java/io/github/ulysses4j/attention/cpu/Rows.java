package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.internal.Panels.PANEL;
import static io.github.ulysses4j.memory.internal.Panels.WIDE;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.FloatRuns;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/**
 * One thread's way into a {@code [batch, seq, heads, dim]} tensor: moves the rows of one head
 * between it and the forms of {@link Tiles}, converting to and from f32.
 */
final class Rows {
  private static final int CACHE_LINE = 64;

  final int dim;

  /** One row, for {@link #read} and {@link #write}. */
  final float[] row;

  private final MemorySegment memory;
  private final int elementBytes;
  private final FloatRuns runs;
  private final long batchStride;
  private final long tokenStride;
  private final long headStride;
  private final float[] old;
  private long origin;

  @SuppressWarnings("UnusedVariable") // keeps the JIT from dropping the reads of fetch
  private int fetched;

  Rows(Tensor tensor) {
    dim = (int) tensor.size(3);
    row = new float[Tiles.panels(dim) * PANEL];
    old = new float[dim];
    memory = tensor.segment();
    elementBytes = tensor.dtype().byteSize();
    runs = new FloatRuns(memory, tensor.dtype(), dim);
    batchStride = tensor.stride(0);
    tokenStride = tensor.stride(1);
    headStride = tensor.stride(2);
  }

  /** Chooses the batch row and head that the other methods work on. */
  Rows at(long batchRow, int head) {
    origin = batchRow * batchStride + head * headStride;
    return this;
  }

  float[] read(long token) {
    runs.read(origin + token * tokenStride, row, 0, dim);
    return row;
  }

  /** Writes {@link #row} to a token's place, or adds it to what is there. */
  void write(long token, boolean add) {
    long index = origin + token * tokenStride;
    if (add) {
      runs.read(index, old, 0, dim);
      for (int d = 0; d < dim; d++) {
        row[d] += old[d];
      }
    }
    runs.write(index, row, 0, dim);
  }

  /**
   * Pulls tokens into the cache by reading a byte of each line. Rows lie too far apart for the
   * processor to prefetch them, and copies wait for them one by one; these misses overlap.
   */
  void fetch(long start, int count) {
    long first = (origin + start * tokenStride) * elementBytes;
    long stride = tokenStride * elementBytes;
    int sum = 0;
    for (int offset = 0; offset < dim * elementBytes; offset += CACHE_LINE) {
      for (int i = 0; i < count; i++) {
        sum += memory.get(JAVA_BYTE, first + i * stride + offset);
      }
    }
    fetched = sum;
  }

  /** Packs tokens as the rows of a wide matrix. */
  void packWide(float[] w, int wide, long start, int count) {
    fetch(start, count);
    for (int i = 0; i < count; i++) {
      runs.read(origin + (start + i) * tokenStride, w, wide + i * WIDE, dim);
    }
  }

  /** Packs tokens as the columns of consecutive panels. The last panel's spare columns are 0. */
  void packColumns(float[] w, int panels, long start, int count) {
    fetch(start, count);
    int size = Tiles.panelSize(dim);
    if (count % PANEL != 0) {
      int last = panels + count / PANEL * size;
      Arrays.fill(w, last, last + size, 0);
    }
    for (int i = 0; i < count; i++) {
      read(start + i);
      int column = panels + i / PANEL * size + i % PANEL;
      for (int d = 0; d < dim; d++) {
        w[column + d * PANEL] = row[d];
      }
    }
  }

  /** Packs tokens as rows, cut along {@code dim} into panels that lie {@code size} floats apart. */
  void packPanelRows(float[] w, int panels, int size, long start, int count) {
    for (int i = 0; i < count; i++) {
      read(start + i);
      for (int panel = 0; panel < Tiles.panels(dim); panel++) {
        System.arraycopy(row, panel * PANEL, w, panels + panel * size + i * PANEL, PANEL);
      }
    }
  }

  /** Fills {@link #row} from one column of the panels that {@link #packColumns} lays out. */
  float[] column(float[] w, int panels, int index) {
    int column = panels + index / PANEL * Tiles.panelSize(dim) + index % PANEL;
    for (int d = 0; d < dim; d++) {
      row[d] = w[column + d * PANEL];
    }
    return row;
  }

  /** Multiplies {@link #row} by a factor. */
  void scale(float factor) {
    for (int d = 0; d < dim; d++) {
      row[d] *= factor;
    }
  }
}
