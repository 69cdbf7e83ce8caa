package io.github.ulysses4j.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.transformer.ScaledDotProductAttentionBlock;
import ai.djl.training.ParameterStore;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/**
 * Replaces the self-attention of DJL's block, and keeps its four projections and their weights. The
 * options take the place of its {@code [batch, seq, seq]} mask and of its dropout.
 */
record MaskedAttention(ScaledDotProductAttentionBlock block, int heads, ParameterStore store) {
  /**
   * Returns the block's output on one rank, with no gradient. Both are {@code [batch, seq, width]}.
   */
  NDArray infer(NDArray hidden, AttentionOptions options) {
    Tensor[] in = NDArrayTensors.unpack(qkv(hidden, false));
    NDArray out = hidden.getManager().create(new Shape(in[0].shape()));
    try (var arena = TensorArena.on(in[0].device())) {
      NDArrayTensors.of(out).copyFrom(LocalAttention.attend(in[0], in[1], in[2], options, arena));
    }
    return project(block.getResultProjection(), out.reshape(hidden.getShape()), false);
  }

  /**
   * Returns this rank's tokens plus the block's output for them, ready for the graph's backward.
   */
  NDArray addTo(NDArray hidden, CutGraph graph) {
    Attention.Result attended = graph.apply(qkv(hidden, true), hidden);
    NDArray out = attended.out().reshape(hidden.getShape());
    return attended.residual().add(project(block.getResultProjection(), out, true));
  }

  /** Returns {@code [batch, seq, 3, heads, dim]}. */
  private NDArray qkv(NDArray hidden, boolean training) {
    var projections =
        new NDList(
            project(block.getQueryProjection(), hidden, training),
            project(block.getKeyProjection(), hidden, training),
            project(block.getValueProjection(), hidden, training));
    return NDArrays.stack(projections, 2).reshape(hidden.size(0), hidden.size(1), 3, heads, -1);
  }

  private NDArray project(Block projection, NDArray input, boolean training) {
    return projection.forward(store, new NDList(input), training).singletonOrThrow();
  }
}
