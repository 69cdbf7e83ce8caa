package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Consumer;

/** An f32 result into which partial results over different keys are merged, one at a time. */
final class MergedResult {
  private final ForwardResult sum;
  private boolean empty = true;

  MergedResult(ForwardResult sum) {
    this.sum = sum;
  }

  /** Returns whether nothing has been written yet. */
  boolean isEmpty() {
    return empty;
  }

  /** Has a kernel write its result for some queries, and merges that in. */
  void add(long first, long queries, Consumer<AttentionOutput> kernel) {
    if (empty) {
      empty = false;
      if (queries < sum.out().size(1)) {
        sum.out().fill(0);
        sum.lse().fill(Double.NEGATIVE_INFINITY);
      }
      kernel.accept(sum.tokens(first, queries).asOutput());
      return;
    }
    try (var scratch = TensorArena.on(sum.out().device())) {
      ForwardResult part =
          ForwardResult.allocate(scratch::allocate, DType.F32, sum.out().shape())
              .tokens(first, queries);
      kernel.accept(part.asOutput());
      sum.tokens(first, queries).merge(part);
    }
  }
}
