package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Consumer;

/** An f32 result that grows by partial results, each over other keys. */
final class PartialSum {
  private final AttentionOutput sum;
  private boolean empty = true;

  PartialSum(AttentionOutput sum) {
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
      kernel.accept(sum.tokens(first, queries));
      return;
    }
    try (var scratch = TensorArena.on(sum.out().device())) {
      AttentionOutput part =
          AttentionOutput.allocate(scratch::allocate, DType.F32, sum.out().shape())
              .tokens(first, queries);
      kernel.accept(part);
      sum.tokens(first, queries).merge(part);
    }
  }
}
