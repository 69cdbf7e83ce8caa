package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/**
 * What a layer always saves for its backward pass, on the device or offloaded. Attention's output
 * is included, so attention is never recomputed.
 *
 * @param input {@code [tokens, hidden]}
 * @param out {@code [batch, seq / ranks, heads, dim]}
 * @param lse {@code [batch, heads, seq / ranks]}
 */
record SavedActivations(Tensor input, Tensor out, Tensor lse, boolean isOffloaded) {
  static SavedActivations allocate(OffloadStore storage, ModelContext context) {
    ModelConfig config = context.config();
    DType dtype = context.passOptions().dtype();
    return new SavedActivations(
        storage.allocate(dtype, context.tokens(), config.hidden()),
        storage.allocate(dtype, context.batch(), context.length(), config.heads(), config.dim()),
        storage.allocate(DType.F32, context.batch(), config.heads(), context.length()),
        storage.isOffloaded());
  }

  /** Returns where attention writes: these tensors, or new ones if these are off the device. */
  AttentionOutput attentionOutput(TensorArena scratch) {
    return isOffloaded
        ? AttentionOutput.of(
            scratch.allocate(out.dtype(), out.shape()), scratch.allocate(lse.dtype(), lse.shape()))
        : AttentionOutput.of(out, lse);
  }

  /** Saves what attention wrote to {@link #attentionOutput}. */
  void store(AttentionOutput output) {
    if (isOffloaded) {
      out.copyFrom(output.out());
      lse.copyFrom(output.lse());
    }
  }

  SavedActivations onDevice(TensorArena arena) {
    return isOffloaded
        ? new SavedActivations(arena.copyOf(input), arena.copyOf(out), arena.copyOf(lse), false)
        : this;
  }
}
