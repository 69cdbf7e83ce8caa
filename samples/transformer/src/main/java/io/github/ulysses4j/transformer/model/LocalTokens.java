package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Consumer;

/**
 * A rank's tokens of one pass, for the work that needs no other rank's.
 *
 * @param length its tokens of each of the batch's rows
 */
record LocalTokens(ModelConfig config, PassOptions passOptions, Device device, int batch, long length) {
  long tokens() {
    return batch * length;
  }

  void forEachTile(Consumer<TokenTile> body) {
    TokenTile.forEach(device, tokens(), passOptions.layerTile(), body);
  }

  Tensor allocate(TensorArena arena, long width) {
    return arena.allocate(passOptions.dtype(), tokens(), width);
  }
}
