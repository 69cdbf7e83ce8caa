package io.github.ulysses4j.attention.cpu.kernels;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cpu.FloatCopier;
import java.lang.foreign.MemorySegment;

/**
 * Copies the rows of one head between a {@code [batch, seq, heads, dim]} tensor and float arrays,
 * converting to and from f32. An instance is for one thread.
 */
public final class HeadRows {
  public final int dim;

  /** The buffer that {@link #read} fills and {@link #write} stores. */
  public final float[] row;

  private final RowPrefetcher prefetcher;
  private final int elementBytes;
  private final FloatCopier copier;
  private final long batchStride;
  private final long tokenStride;
  private final long headStride;

  private long origin;

  public HeadRows(Tensor tensor) {
    dim = (int) tensor.size(3);
    row = new float[TileSizes.panels(dim) * PANEL];

    MemorySegment memory = tensor.segment();
    prefetcher = new RowPrefetcher(memory);
    elementBytes = tensor.dtype().byteSize();
    copier = new FloatCopier(memory, tensor.dtype(), dim);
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
    copier.read(origin + token * tokenStride, row, 0, dim);
    return row;
  }

  /** Stores {@link #row} as this token's row. */
  public void write(long token) {
    copier.write(origin + token * tokenStride, row, 0, dim);
  }

  /** Loads tokens into the processor's cache. */
  public void prefetch(long start, int count) {
    long first = (origin + start * tokenStride) * elementBytes;
    prefetcher.load(first, tokenStride * elementBytes, count, dim * elementBytes);
  }

  /** Packs a slice of some tokens, from dim {@code first} on, as the rows of a wide matrix. */
  void packWide(float[] w, int wide, long start, int count, int first, int width) {
    for (int i = 0; i < count; i++) {
      copier.read(origin + (start + i) * tokenStride + first, w, wide + i * WIDE, width);
    }
  }

  /** The reverse of {@link #packWide}. */
  void unpackWide(float[] w, int wide, long start, int count, int first, int width) {
    for (int i = 0; i < count; i++) {
      copier.write(origin + (start + i) * tokenStride + first, w, wide + i * WIDE, width);
    }
  }
}
