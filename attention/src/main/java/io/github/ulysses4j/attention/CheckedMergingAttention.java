package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;

/** A {@link CheckedAttention} over a kernel that can merge. */
final class CheckedMergingAttention extends CheckedAttention implements MergingAttention {
  private final MergingAttention merging;

  CheckedMergingAttention(MergingAttention kernel, Device device) {
    super(kernel, device);
    merging = kernel;
  }

  @Override
  public void forwardAndMerge(AttentionCall call, AttentionOutput merged) {
    checkAndRun(call, merged, DType.F32, merging::forwardAndMerge);
  }

  @Override
  public void backwardOverDout(AttentionCall call, Tensor lse, Tensor delta, Gradients into) {
    checkAndRun(call, new BackwardInputs(into.dq(), lse, delta), into, false, true);
  }

  @Override
  public long[] mergeScratchBlocks(AttentionCall call) {
    return merging.mergeScratchBlocks(call);
  }
}
