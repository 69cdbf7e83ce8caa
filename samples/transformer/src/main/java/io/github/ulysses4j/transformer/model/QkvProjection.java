package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.kernels.Kernels;
import org.jspecify.annotations.Nullable;

/** Computes q, k and v from a layer's input: RMSNorm, one matmul, any QK-norm, and RoPE. */
record QkvProjection(
    LocalTokens local, Kernels kernels, RmsNorm norm, Tensor positions, Tensor ropeFrequencies) {
  /**
   * The projection's outputs.
   *
   * @param qkv {@code [tokens, (heads + 2 · kvHeads) · dim]}
   * @param raw q and k before QK-norm, {@code [tokens, (heads + kvHeads) · dim]}, if the model has
   *     it
   */
  record Result(Tensor qkv, @Nullable Tensor raw) {}

  /** Views of a result as attention takes them, each {@code [batch, seq / ranks, heads, dim]}. */
  record Heads(Tensor q, Tensor k, Tensor v) {}

  Result forward(Tensor x, LayerWeights weights, TensorArena arena) {
    ModelConfig config = local.config();
    Tensor qkv = local.allocate(arena, config.qkvWidth());
    Tensor raw = weights.headNorms().isEmpty() ? null : local.allocate(arena, qk(qkv).size(1));
    local.forEachTile(
        tile -> {
          Tensor y = tile.of(qkv);
          weights.qkv().forward(y, norm.forward(tile, tile.of(x), weights.inputNorm()));
          if (raw != null) {
            Tensor before = tile.of(raw).copyFrom(qk(y));
            for (int i = 0; i < 2; i++) {
              kernels.rmsNorm(
                  part(y, i), part(before, i), weights.headNorms().get(i), config.eps());
            }
          }
          kernels.rotate(
              qk(y), tile.of(positions), ropeFrequencies, config.rotary().scale(), false);
        });
    return new Result(qkv, raw);
  }

  /** Adds to dx and to the layer's gradients. It overwrites dqkv. */
  void backward(
      Tensor dx, Tensor dqkv, Tensor x, @Nullable Tensor raw, LayerWeights w, LayerWeights dw) {
    local.forEachTile(
        tile -> {
          Tensor dy = tile.of(dqkv);
          kernels.rotate(
              qk(dy), tile.of(positions), ropeFrequencies, local.config().rotary().scale(), true);
          if (raw != null) {
            for (int i = 0; i < 2; i++) {
              Tensor before = part(tile.of(raw), i);
              norm.backward(tile, part(dy, i), before, w.headNorms().get(i), dw.headNorms().get(i));
            }
          }
          Tensor normed = norm.forward(tile, tile.of(x), w.inputNorm());
          dw.qkv().accumulate(dy, normed);
          Tensor dnormed = w.qkv().backward(normed, dy);
          tile.of(dx).add(norm.backward(tile, dnormed, tile.of(x), w.inputNorm(), dw.inputNorm()));
        });
  }

  Heads split(Tensor qkv) {
    int heads = local.config().heads();
    int kvHeads = local.config().kvHeads();
    Tensor all =
        qkv.reshape(local.batch(), local.length(), heads + 2L * kvHeads, local.config().dim());
    return new Heads(
        all.slice(2, 0, heads),
        all.slice(2, heads, kvHeads),
        all.slice(2, (long) heads + kvHeads, kvHeads));
  }

  private Tensor qk(Tensor rows) {
    return rows.slice(1, 0, local.config().queryWidth() + local.config().keyWidth());
  }

  /** Returns the columns of q for 0, and of k for 1. */
  private Tensor part(Tensor rows, int index) {
    long queries = local.config().queryWidth();
    return index == 0
        ? rows.slice(1, 0, queries)
        : rows.slice(1, queries, local.config().keyWidth());
  }
}
