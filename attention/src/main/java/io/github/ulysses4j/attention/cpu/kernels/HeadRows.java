package io.github.ulysses4j.attention.cpu.kernels;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cpu.FloatRuns;
import java.lang.foreign.MemorySegment;

/**
 * One thread's way into a {@code [batch, seq, heads, dim]} tensor: moves the rows of one head
 * between it and the forms of {@link TileSizes}, converting to and from f32.
 */
public final class HeadRows {
  private static final int CACHE_LINE = 64;

  public final int dim;

  /** One row, for {@link #read} and {@link #write}. */
  public final float[] row;

  private final MemorySegment memory;
  private final int elementBytes;
  private final FloatRuns runs;
  private final long batchStride;
  private final long tokenStride;
  private final long headStride;

  private long origin;

  @SuppressWarnings("UnusedVariable") // keeps the JIT from dropping the reads of fetch
  private int fetched;

  public HeadRows(Tensor tensor) {
    dim = (int) tensor.size(3);
    row = new float[TileSizes.panels(dim) * PANEL];

    memory = tensor.segment();
    elementBytes = tensor.dtype().byteSize();
    runs = new FloatRuns(memory, tensor.dtype(), dim);
    batchStride = tensor.stride(0);
    tokenStride = tensor.stride(1);
    headStride = tensor.stride(2);
  }

  /** Chooses the batch row and head that the other methods work on. */
  public HeadRows at(long batchRow, int head) {
    origin = batchRow * batchStride + head * headStride;
    return this;
  }

  public float[] read(long token) {
    runs.read(origin + token * tokenStride, row, 0, dim);
    return row;
  }

  /** Writes {@link #row} to a token's place. */
  public void write(long token) {
    runs.write(origin + token * tokenStride, row, 0, dim);
  }

  /**
   * Pulls tokens into the cache by reading a byte of each line. Rows lie too far apart for the
   * processor to prefetch them, and copies wait for them one by one; these misses overlap.
   */
  public void fetch(long start, int count) {
    long first = (origin + start * tokenStride) * elementBytes;
    long stride = tokenStride * elementBytes;
    int sum = 0;
    int last = dim * elementBytes - 1;
    // Four lines of a row together: they share a page of the DRAM and an entry of the TLB.
    for (int a = 0; a <= last; a += 4 * CACHE_LINE) {
      int b = Math.min(a + CACHE_LINE, last);
      int c = Math.min(b + CACHE_LINE, last);
      int d = Math.min(c + CACHE_LINE, last);
      for (int i = 0; i < count; i++) {
        long at = first + i * stride;
        sum += memory.get(JAVA_BYTE, at + a) + memory.get(JAVA_BYTE, at + b);
        sum += memory.get(JAVA_BYTE, at + c) + memory.get(JAVA_BYTE, at + d);
      }
    }
    fetched = sum;
  }

  /** Packs tokens as the rows of a wide matrix. */
  public void packWide(float[] w, int wide, long start, int count) {
    fetch(start, count);
    for (int i = 0; i < count; i++) {
      runs.read(origin + (start + i) * tokenStride, w, wide + i * WIDE, dim);
    }
  }

  /** Writes the rows of a wide matrix to their tokens. */
  public void unpackWide(float[] w, int wide, long start, int count) {
    for (int i = 0; i < count; i++) {
      runs.write(origin + (start + i) * tokenStride, w, wide + i * WIDE, dim);
    }
  }
}
