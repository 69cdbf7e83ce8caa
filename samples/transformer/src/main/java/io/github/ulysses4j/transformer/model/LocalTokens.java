package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;

/**
 * The size of a rank's shard of one pass, for the per-token work outside attention.
 *
 * @param length the rank's tokens of each row
 */
record LocalTokens(
    ModelConfig config, PassOptions passOptions, Device device, int batch, long length) {
  long tokens() {
    return batch * length;
  }

  void forEachTile(Consumer<TokenTile> body) {
    TokenTile.forEach(device, tokens(), passOptions.layerTile(), body);
  }

  /** Copies an id, a target or a position for each token to the arena's device. */
  static Tensor upload(int[] values, TensorArena arena) {
    return arena.copyOf(Tensor.wrap(MemorySegment.ofArray(values), DType.I32, values.length));
  }

  /** Returns {@code [tokens, width]}. */
  Tensor allocate(TensorArena arena, long width) {
    return arena.allocate(passOptions.dtype(), tokens(), width);
  }
}
