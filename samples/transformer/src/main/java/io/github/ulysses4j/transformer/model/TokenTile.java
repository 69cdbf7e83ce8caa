package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Consumer;

/** A range of a rank's tokens, with an arena for temporary tensors of that range. */
record TokenTile(long start, long tokens, TensorArena arena) {
  /** Runs the body on each tile. Tile counts differ by rank, so it must call no collective. */
  static void forEach(Device device, long tokens, long size, Consumer<TokenTile> body) {
    for (long start = 0; start < tokens; start += size) {
      try (var arena = TensorArena.on(device)) {
        body.accept(new TokenTile(start, Math.min(size, tokens - start), arena));
      }
    }
  }

  /** Returns this tile's rows of a tensor that has a row for each of the rank's tokens. */
  Tensor of(Tensor all) {
    return all.slice(0, start, tokens);
  }

  Tensor allocate(DType dtype, long width) {
    return arena.allocate(dtype, tokens, width);
  }

  void release(Tensor tensor) {
    arena.release(tensor);
  }
}
