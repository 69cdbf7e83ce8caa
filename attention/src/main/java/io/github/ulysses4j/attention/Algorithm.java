package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.Tensor;

/**
 * One strategy's forward and backward pass, for one problem on one rank. Its arguments are checked,
 * and all ranks have agreed on the call.
 *
 * <p>It allocates, moves and computes only through the {@link Work} that it is given. So the same
 * code, run dry, tells what memory a step needs. An instance serves one forward pass, and remembers
 * what that has kept for the backward pass; a fresh one runs backward from the arguments alone.
 */
interface Algorithm {
  void forward(Work work, Qkv mine, AttentionOutput into);

  void backward(Work work, Qkv mine, Upstream upstream, Gradients into);

  /**
   * What a backward pass knows of each query: {@code dout}, its lse and {@code rowsum(dout*out)}.
   */
  record Upstream(Tensor dout, Tensor lse, Tensor delta) {
    Upstream tokens(long start, long length) {
      return new Upstream(
          dout.slice(1, start, length), lse.slice(2, start, length), delta.slice(2, start, length));
    }

    Upstream heads(Heads heads) {
      return new Upstream(heads.of(dout), heads.of(lse), heads.of(delta));
    }

    Tensor[] tensors() {
      return new Tensor[] {dout, lse, delta};
    }
  }
}
