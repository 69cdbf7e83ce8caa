package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/**
 * What a layer always keeps for its backward pass. With the attention's output among it, attention
 * is never recomputed.
 *
 * @param input {@code [tokens, hidden]}
 * @param out {@code [batch, seq / ranks, heads, dim]}
 * @param lse {@code [batch, heads, seq / ranks]}
 */
record SavedActivations(Tensor input, Tensor out, Tensor lse) {
  static SavedActivations allocate(OffloadStore storage, ModelContext setup) {
    ModelConfig config = setup.config();
    DType dtype = setup.passOptions().dtype();
    return new SavedActivations(
        storage.allocate(dtype, setup.tokens(), config.hidden()),
        storage.allocate(dtype, setup.batch(), setup.length(), config.heads(), config.dim()),
        storage.allocate(DType.F32, setup.batch(), config.heads(), setup.length()));
  }

  SavedActivations copyTo(TensorArena arena) {
    return new SavedActivations(arena.copyOf(input), arena.copyOf(out), arena.copyOf(lse));
  }
}
