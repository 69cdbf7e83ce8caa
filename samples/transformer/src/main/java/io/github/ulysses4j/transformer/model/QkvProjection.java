package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.kernels.Kernels;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** From a layer's input to its q, k and v, and back: a norm, a matrix, head norms and rotation. */
record QkvProjection(LocalTokens shard, Kernels kernels, RmsNorm norm, Tensor positions, Tensor turns) {
  /**
   * What the projection made.
   *
   * @param qkv {@code [tokens, (heads + 2 · kvHeads) · dim]}
   * @param raw q and k before their norms, for a model that has those
   */
  record Result(Tensor qkv, @Nullable Tensor raw) {}

  Result forward(Tensor x, LayerWeights weights, TensorArena arena) {
    ModelConfig config = shard.config();
    Tensor qkv = shard.allocate(arena, config.qkvWidth());
    Tensor raw = weights.headNorms().isEmpty() ? null : shard.allocate(arena, qk(qkv).size(1));
    shard.forEachTile(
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
          kernels.rotate(qk(y), tile.of(positions), turns, config.rotary().scale(), false);
        });
    return new Result(qkv, raw);
  }

  /** Adds to dx and to the layer's gradients. It overwrites dqkv. */
  void backward(
      Tensor dx, Tensor dqkv, Tensor x, @Nullable Tensor raw, LayerWeights w, LayerWeights dw) {
    shard.forEachTile(
        tile -> {
          Tensor dy = tile.of(dqkv);
          kernels.rotate(qk(dy), tile.of(positions), turns, shard.config().rotary().scale(), true);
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

  /** Returns views of q, k and v as attention takes them: {@code [batch, length, heads, dim]}. */
  List<Tensor> split(Tensor qkv) {
    int heads = shard.config().heads();
    int kvHeads = shard.config().kvHeads();
    Tensor all =
        qkv.reshape(shard.batch(), shard.length(), heads + 2L * kvHeads, shard.config().dim());
    return List.of(
        all.slice(2, 0, heads),
        all.slice(2, heads, kvHeads),
        all.slice(2, (long) heads + kvHeads, kvHeads));
  }

  private Tensor qk(Tensor rows) {
    return rows.slice(1, 0, shard.config().queryWidth() + shard.config().keyWidth());
  }

  /** Returns the columns of q for 0, and of k for 1. */
  private Tensor part(Tensor rows, int index) {
    long queries = shard.config().queryWidth();
    return index == 0
        ? rows.slice(1, 0, queries)
        : rows.slice(1, queries, shard.config().keyWidth());
  }
}
