package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Consumer;

/** An f32 result into which partial results over different keys are merged, one at a time. */
final class MergedResult {
  private final ForwardResult sum;
  private final LocalAttention flash;
  private boolean empty = true;

  MergedResult(ForwardResult sum, LocalAttention flash) {
    this.sum = sum;
    this.flash = flash;
  }

  /** Returns whether nothing has been written yet. */
  boolean isEmpty() {
    return empty;
  }

  /** Has another kernel write every row, in place of anything that was written before. */
  void overwrite(Consumer<AttentionOutput> kernel) {
    empty = false;
    kernel.accept(sum.asOutput());
  }

  /** Merges in the result of a call, whose queries are those from {@code first} on. */
  void add(long first, AttentionCall call) {
    long queries = call.q().size(1);
    ForwardResult rows = sum.tokens(first, queries);
    if (empty) {
      empty = false;
      if (queries < sum.out().size(1)) {
        sum.out().fill(0);
        sum.lse().fill(Double.NEGATIVE_INFINITY);
      }
      flash.forward(call, rows.asOutput());
    } else if (flash instanceof MergingAttention merging) {
      merging.forwardAndMerge(call, rows.asOutput());
    } else {
      try (var scratch = TensorArena.on(sum.out().device())) {
        ForwardResult part =
            ForwardResult.allocate(scratch::allocate, DType.F32, sum.out().shape())
                .tokens(first, queries);
        flash.forward(call, part.asOutput());
        rows.merge(part);
      }
    }
  }
}
