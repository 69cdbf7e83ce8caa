package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/** Where a step gets its buffers: an arena, or a counter when the step is only being planned. */
interface Allocator {
  Tensor allocate(DType dtype, long... shape);

  /**
   * Allocates a tensor to compute in this type for a result in {@code target}'s, unless they agree.
   */
  default Tensor standIn(Tensor target, DType dtype) {
    return target.dtype() == dtype ? target : allocate(dtype, target.shape());
  }

  /** Gives {@code target} what was computed in its {@link #standIn}. */
  static Tensor settle(Tensor target, Tensor standIn) {
    return target.dtype() == standIn.dtype() ? target : target.copyFrom(standIn);
  }
}
