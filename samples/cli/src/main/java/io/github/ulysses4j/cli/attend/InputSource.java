package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.memory.Tensor;

/** The source of q, k, v and dout. Each rank reads only its own tokens, on its own thread. */
public interface InputSource {
  /**
   * Copies consecutive tokens of one input into a tensor.
   *
   * @param start the first token's position in the whole sequence
   * @param into {@code [batch, tokens, heads, dim]}, on the host
   */
  void read(InputRole role, long start, Tensor into);
}
