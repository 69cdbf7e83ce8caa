package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.Siblings;
import java.util.Arrays;
import java.util.stream.IntStream;

/** The rules for a view that is sent and the one that receives it. */
final class Views {
  private Views() {}

  static boolean match(Tensor sent, Tensor received) {
    return sent.dtype() == received.dtype() && Arrays.equals(sent.shape(), received.shape());
  }

  /** Copies between matching views, if they {@link #needCopy}. */
  static void copy(Tensor target, Tensor source) {
    if (needCopy(target, source)) {
      target.copyFrom(source);
    }
  }

  /**
   * Returns false for empty views, and for the same elements, as in a gather in place. It refuses
   * views that overlap otherwise.
   */
  static boolean needCopy(Tensor target, Tensor source) {
    if (!Siblings.MEMORY.overlap(target, source)) {
      return target.elementCount() > 0;
    }
    if (sameStrides(target, source) && Siblings.MEMORY.startTogether(target, source)) {
      return false;
    }
    throw new IllegalArgumentException(
        "A rank's view %s for itself overlaps the one that receives it. Make them the same, or apart."
            .formatted(source));
  }

  private static boolean sameStrides(Tensor target, Tensor source) {
    return IntStream.range(0, target.axes())
        .allMatch(axis -> target.size(axis) == 1 || target.stride(axis) == source.stride(axis));
  }
}
