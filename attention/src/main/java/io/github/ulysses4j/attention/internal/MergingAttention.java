package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/**
 * A kernel that can merge a call's result into an earlier one as it writes. That saves a ring the
 * partial result, and a second pass over both. The library's GPU kernel is one.
 *
 * <p>Its backward pass sums dQ in f32 scratch of its own, so an f32 {@code dq} only costs memory
 * where one call computes all of it.
 */
public interface MergingAttention extends LocalAttention {
  /**
   * Merges attention over the call's keys into an f32 result of the same queries over other keys.
   */
  void forwardAndMerge(AttentionCall call, AttentionOutput merged);

  /** As {@link #forwardScratchBlocks}, for {@link #forwardAndMerge}. */
  long[] mergeScratchBlocks(AttentionCall call);

  /**
   * Returns whether a backward call can write dQ over dO. The two must have one shape, and the call
   * must write a row of {@code dq} only after its last read of that row of {@code dout}. Kernels
   * that sum dQ in scratch do, and so do those for head dims above 256.
   */
  static boolean canOverwriteDout(AttentionShape shape, AttentionOptions options) {
    return shape.dim() == shape.valueDim()
        && shape.dtype() != DType.F32
        && !options.hasDeterministicBackward();
  }

  /**
   * As {@link #backward}, where {@code into.dq()} holds dO beforehand, and is overwritten. Needs
   * {@link #canOverwriteDout}.
   */
  default void backwardOverDout(AttentionCall call, Tensor lse, Tensor delta, Gradients into) {
    backward(call, into.dq(), lse, delta, into, false);
  }
}
