package io.github.ulysses4j.attention.cpu.kernels;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;

import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;

/** Reads and writes lse or delta: an f32 {@code [batch, heads, seq]} tensor. */
public record RowStatistics(
    MemorySegment memory, long batchStride, long headStride, long tokenStride) {
  public static RowStatistics of(Tensor tensor) {
    return new RowStatistics(
        tensor.segment(), tensor.stride(0), tensor.stride(1), tensor.stride(2));
  }

  public float get(long batchRow, int head, long token) {
    return memory.getAtIndex(JAVA_FLOAT_UNALIGNED, index(batchRow, head, token));
  }

  public void set(long batchRow, int head, long token, float value) {
    memory.setAtIndex(JAVA_FLOAT_UNALIGNED, index(batchRow, head, token), value);
  }

  private long index(long batchRow, int head, long token) {
    return batchRow * batchStride + head * headStride + token * tokenStride;
  }
}
