package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.Siblings;
import java.util.Arrays;

/** The rules for a view that is sent and the one that receives it. */
final class Views {
  private Views() {}

  static boolean match(Tensor sent, Tensor received) {
    return sent.dtype() == received.dtype() && Arrays.equals(sent.shape(), received.shape());
  }

  /** Returns false for empty views, and for the same elements, as in a gather in place. */
  static boolean needCopy(Tensor target, Tensor source) {
    return target.elementCount() > 0 && !Siblings.MEMORY.areSame(target, source);
  }
}
