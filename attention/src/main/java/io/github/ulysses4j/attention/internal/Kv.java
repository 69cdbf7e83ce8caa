package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.shape.Axes;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.function.BiConsumer;
import java.util.function.UnaryOperator;

/** Keys and values, or their gradients: each {@code [batch, seq, kvHeads, dim]}. */
public record Kv(Tensor k, Tensor v) {
  public static Kv of(Gradients gradients) {
    return new Kv(gradients.dk(), gradients.dv());
  }

  /** Allocates a pair like this one, with another type and number of tokens. */
  public Kv like(Allocator allocator, DType dtype, long tokens) {
    return map(each -> allocator.allocate(dtype, Axes.withTokens(each, tokens)));
  }

  public Kv map(UnaryOperator<Tensor> function) {
    return new Kv(function.apply(k), function.apply(v));
  }

  /** Calls the action with both pairs' keys, and then with both pairs' values. */
  public void zip(Kv other, BiConsumer<Tensor, Tensor> action) {
    action.accept(k, other.k);
    action.accept(v, other.v);
  }

  public Qkv withQueries(Tensor q) {
    return new Qkv(q, k, v);
  }

  public Gradients withDq(Tensor dq) {
    return Gradients.of(dq, k, v);
  }

  public Tensor[] tensors() {
    return new Tensor[] {k, v};
  }
}
