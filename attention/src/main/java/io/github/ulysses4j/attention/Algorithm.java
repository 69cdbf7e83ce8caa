package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.Tensor;

/**
 * One strategy's forward and backward pass, for one problem on one rank. Its arguments are checked,
 * and all ranks have agreed on the call.
 *
 * <p>Each phase comes in two halves. The method allocates all of the phase's buffers and touches no
 * data; running what it returns does the work. So the memory that a step needs is known, and can be
 * reserved, from the very code that will use it.
 */
interface Algorithm {
  /** Brings q, k and v into the form that both passes work on. A pass keeps that between them. */
  default Staging stage(Qkv mine, Allocator kept) {
    return new Staging(mine, () -> {});
  }

  Runnable forward(Qkv staged, AttentionOutput into, Allocator scratch);

  Runnable backward(Qkv staged, Upstream upstream, Gradients into, Allocator scratch);

  /** Buffers for q, k and v, and the work that fills them. */
  record Staging(Qkv staged, Runnable work) {}

  /**
   * What a backward pass knows of each query: {@code dout}, its lse and {@code rowsum(dout*out)}.
   */
  record Upstream(Tensor dout, Tensor lse, Tensor delta) {}
}
