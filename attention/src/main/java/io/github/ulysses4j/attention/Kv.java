package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.TokenLayout.Chunk;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.function.BiConsumer;
import java.util.function.UnaryOperator;

/** Keys and values, or their gradients: each {@code [batch, seq, kvHeads, dim]}. */
record Kv(Tensor k, Tensor v) {
  static Kv of(Gradients gradients) {
    return new Kv(gradients.dk(), gradients.dv());
  }

  /** Allocates a pair like this one, of another type and length. */
  Kv like(Allocator allocator, DType dtype, long tokens) {
    return map(each -> allocator.allocate(dtype, each.size(0), tokens, each.size(2), each.size(3)));
  }

  Kv rows(Chunk chunk) {
    return map(each -> chunk.inShard(each, 1));
  }

  Kv map(UnaryOperator<Tensor> view) {
    return new Kv(view.apply(k), view.apply(v));
  }

  /** Acts on both pairs' keys, and then on their values. */
  void with(Kv other, BiConsumer<Tensor, Tensor> action) {
    action.accept(k, other.k);
    action.accept(v, other.v);
  }

  Qkv withQueries(Tensor q) {
    return new Qkv(q, k, v);
  }

  Gradients withDq(Tensor dq) {
    return Gradients.of(dq, k, v);
  }

  Tensor[] tensors() {
    return new Tensor[] {k, v};
  }
}
