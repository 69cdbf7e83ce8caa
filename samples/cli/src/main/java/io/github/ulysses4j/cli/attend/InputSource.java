package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.memory.Tensor;

/**
 * Where q, k, v and dout come from. Each rank asks for its own tokens only, from its own thread.
 */
public interface InputSource {
  /**
   * Writes consecutive tokens of one tensor.
   *
   * @param start the global position of the first
   * @param into {@code [batch, tokens, heads, dim]}, on the host
   */
  void read(InputRole role, long start, Tensor into);
}
