package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;

/** Ways to lay a tensor out in memory. Every element, and every gap, starts as NaN. */
public enum Placement {
  CONTIGUOUS,
  /** The second and third axes are swapped in memory, as in {@code [batch, heads, seq, dim]}. */
  TRANSPOSED,
  /** The tensor is the inside of one that is larger on every axis. */
  PADDED;

  Tensor allocate(TensorArena arena, DType dtype, long... shape) {
    long[] outer = shape.clone();
    if (this == TRANSPOSED) {
      outer[1] = shape[2];
      outer[2] = shape[1];
    } else if (this == PADDED) {
      Arrays.setAll(outer, axis -> shape[axis] + 2);
    }
    Tensor tensor = arena.allocate(dtype, outer).fill(Double.NaN);
    for (int axis = 0; this == PADDED && axis < shape.length; axis++) {
      tensor = tensor.slice(axis, 1, shape[axis]);
    }
    return this == TRANSPOSED ? tensor.transpose(1, 2) : tensor;
  }

  Tensor copyOf(TensorArena arena, DType dtype, Tensor source) {
    return allocate(arena, dtype, source.shape()).copyFrom(source);
  }
}
