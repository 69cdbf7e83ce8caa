package io.github.ulysses4j.memory.layout;

import io.github.ulysses4j.memory.Tensor;
import java.util.Comparator;
import java.util.stream.IntStream;

/**
 * The axes of a {@link ViewPair}, sorted by the target's strides, innermost first. Neighbouring
 * axes that are contiguous in both tensors are merged, and axes of size 1 are dropped, but at least
 * one axis remains. Strides count elements.
 */
public final class CoalescedAxes {
  public final long[] sizes;
  public final long[] targetStrides;
  public final long[] sourceStrides;
  private int count;

  CoalescedAxes(Tensor target, Tensor source) {
    sizes = new long[target.axes() + 1];
    targetStrides = new long[sizes.length];
    sourceStrides = new long[sizes.length];
    IntStream.range(0, target.axes())
        .filter(axis -> target.size(axis) > 1)
        .boxed()
        .sorted(Comparator.comparingLong(target::stride))
        .forEachOrdered(
            axis -> append(target.size(axis), target.stride(axis), source.stride(axis)));
    if (count == 0) {
      append(1, 1, 1);
    }
  }

  public int count() {
    return count;
  }

  /** Returns whether the innermost axis has no gaps in either tensor. */
  public boolean isInnermostContiguous() {
    return targetStrides[0] == 1 && sourceStrides[0] == 1;
  }

  private void append(long size, long targetStride, long sourceStride) {
    int last = count - 1;
    if (count > 0
        && targetStride == sizes[last] * targetStrides[last]
        && sourceStride == sizes[last] * sourceStrides[last]) {
      sizes[last] *= size;
    } else {
      sizes[count] = size;
      targetStrides[count] = targetStride;
      sourceStrides[count++] = sourceStride;
    }
  }
}
