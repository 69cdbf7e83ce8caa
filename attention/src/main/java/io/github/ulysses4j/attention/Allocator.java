package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/** Where a step gets its buffers: an arena, or a counter when the step is only being planned. */
interface Allocator {
  Tensor allocate(DType dtype, long... shape);

  /**
   * Notes a call that the phase will make and await before its next, since the communicator may
   * borrow memory to pack its views. One whose views are all contiguous need not be noted.
   */
  default void expect(Transfers transfers) {}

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
