package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;

/** Ways to lay a tensor out in memory. Every element, and every gap, starts as NaN. */
public enum StridePattern {
  CONTIGUOUS,
  /** The second and third axes are swapped in memory, as in {@code [batch, heads, seq, dim]}. */
  TRANSPOSED,
  /** The tensor is a slice from the middle of one that is larger on every axis. */
  PADDED,
  /** As {@link #PADDED}, with rows that stay aligned to 16 bytes. */
  INSET,
  /** The first and second axes are swapped in memory, as in {@code [seq, batch, heads, dim]}. */
  TOKENS_FIRST;

  public Tensor allocate(TensorArena arena, DType dtype, long... shape) {
    long[] outer = new long[shape.length];
    Arrays.setAll(outer, axis -> shape[axis] + 2 * margin(axis, shape.length));
    int swapped = this == TRANSPOSED ? 2 : this == TOKENS_FIRST ? 0 : 1;
    if (swapped != 1) {
      outer[1] = shape[swapped];
      outer[swapped] = shape[1];
    }
    Tensor tensor = arena.allocate(dtype, outer).fill(Double.NaN);
    for (int axis = 0; swapped == 1 && axis < shape.length; axis++) {
      tensor = tensor.slice(axis, margin(axis, shape.length), shape[axis]);
    }
    return swapped == 1 ? tensor : tensor.transpose(1, swapped);
  }

  private long margin(int axis, int axes) {
    return this == INSET && axis == axes - 1 ? 8 : this == PADDED || this == INSET ? 1 : 0;
  }

  public Tensor copyOf(TensorArena arena, DType dtype, Tensor source) {
    return allocate(arena, dtype, source.shape()).copyFrom(source);
  }
}
