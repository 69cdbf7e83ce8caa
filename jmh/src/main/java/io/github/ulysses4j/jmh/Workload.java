package io.github.ulysses4j.jmh;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;

/** The sizes, the mask and the kind of input of one attention benchmark. The batch is 1. */
record Workload(DType dtype, long seq, int heads, int dim, Variant variant) {
  AttentionShape shape() {
    return AttentionShape.of(dtype, 1, heads, dim);
  }

  AttentionOptions options() {
    AttentionOptions causal = AttentionOptions.causal();
    return variant == Variant.WINDOW ? causal.withWindow(reach(), 0) : causal;
  }

  /** Returns how many earlier keys a query may see. */
  long reach() {
    return variant == Variant.WINDOW ? seq / 4 : seq;
  }

  /** Counts visible pairs alone. A backward pass is counted as 2.5 times this. */
  double forwardFlops() {
    return 4.0 * dim * shape().visiblePairs(TokenLayout.contiguous(seq, 1), options());
  }
}
