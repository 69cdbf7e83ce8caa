package io.github.ulysses4j.djl;

import ai.djl.ndarray.NDArray;

/** The one part of a {@link DjlTransformer} that mixes information between tokens. */
interface Attention {
  /**
   * The inputs of the rest of the layer.
   *
   * @param out {@code [batch, seq, heads, dim]}
   * @param residual the residual stream, unchanged
   */
  record Result(NDArray out, NDArray residual) {}

  /**
   * Runs attention. The residual stream passes through too, so that an implementation can cut every
   * edge of the autograd graph here.
   *
   * @param qkv {@code [batch, seq, 3, heads, dim]}
   */
  Result apply(NDArray qkv, NDArray residual);
}
