package io.github.ulysses4j.basics;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Matmul;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * One rank's part of an attention layer of {@link Sample09Mesh}. The ranks of a tensor group hold
 * the same tokens and different heads. Below, {@code tokens} and {@code heads} count this rank's.
 *
 * <p>The arena owns the returned tensors. One thread uses a layer, for one forward and one backward
 * pass.
 */
final class TensorParallelLayer {
  static final int DIM = 16;

  /** The weights' gradients cover only this rank's tokens. */
  record LayerGradients(Tensor input, Tensor qkvWeights, Tensor outWeights) {}

  private record Saved(Tensor x, AttentionPass pass) {}

  private final Tensor qkvWeights; // [hidden, heads * 3 * dim]: some columns of the whole
  private final Tensor outWeights; // [heads * dim, hidden]: some rows of the whole
  private final long heads;
  private final Communicator tensorGroup;
  private final TensorArena arena;
  private @Nullable Saved saved;

  TensorParallelLayer(
      Tensor qkvWeights, Tensor outWeights, Communicator tensorGroup, TensorArena arena) {
    this.qkvWeights = qkvWeights;
    this.outWeights = outWeights;
    this.heads = outWeights.size(0) / DIM;
    this.tensorGroup = tensorGroup;
    this.arena = arena;
  }

  /** Takes and returns {@code [tokens, hidden]}. */
  Tensor forward(Tensor x, SequenceParallelAttention attention, TokenLayout layout) {
    long tokens = x.size(0);
    Tensor qkv = product(x, qkvWeights).reshape(1, tokens, heads, 3, DIM);
    Tensor q = qkv.select(3, 0);
    Tensor k = qkv.select(3, 1);
    Tensor v = qkv.select(3, 2);
    var pass = attention.forward(q, k, v, layout, AttentionOptions.causal(), arena);
    saved = new Saved(x, pass);
    return sumOverHeads(product(pass.out().reshape(tokens, heads * DIM), outWeights));
  }

  LayerGradients backward(Tensor dy) {
    Tensor x = Objects.requireNonNull(saved, "forward comes first").x();
    long tokens = x.size(0);
    try (AttentionPass pass = saved.pass()) {
      Tensor out = pass.out().reshape(tokens, heads * DIM);
      Tensor dout = product(dy, outWeights.transpose(0, 1)).reshape(1, tokens, heads, DIM);
      Tensor packed = arena.allocate(DType.F32, 1, tokens, heads, 3, DIM);
      pass.backward(
          dout, Gradients.of(packed.select(3, 0), packed.select(3, 1), packed.select(3, 2)));
      Tensor dqkv = packed.reshape(tokens, heads * 3 * DIM);
      return new LayerGradients(
          sumOverHeads(product(dqkv, qkvWeights.transpose(0, 1))),
          product(x.transpose(0, 1), dqkv),
          product(out.transpose(0, 1), dy));
    }
  }

  /** Adds up the ranks' partial sums over their own heads: the one all-reduce of each pass. */
  private Tensor sumOverHeads(Tensor terms) {
    tensorGroup.allReduce(terms).await();
    return terms;
  }

  private Tensor product(Tensor a, Tensor b) {
    return Matmul.multiply(arena.allocate(DType.F32, a.size(0), b.size(1)), a, b);
  }
}
