package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.LocalAttention;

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

  /**
   * As {@link #backwardScratchBlocks}, for {@link #forwardAndMerge} if {@code merges}, and
   * otherwise for {@link #forward}.
   */
  long[] forwardScratchBlocks(AttentionCall call, boolean merges);
}
