package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;

/** Reads an integer or bool tensor, on any device and with any strides, a piece at a time. */
final class HostRows {
  private static final int PIECE = 1 << 16;

  /** Takes an element and its row-major index in the tensor. */
  interface Reader {
    void accept(long index, long value);
  }

  private HostRows() {}

  /** The pieces are slices of the first axis, so the other axes must be short. */
  static void read(Tensor tensor, Reader reader) {
    long width = tensor.elementCount() / Math.max(1, tensor.size(0));
    for (long start = 0; start < tensor.size(0); start += PIECE) {
      Tensor piece = tensor.slice(0, start, Math.min(PIECE, tensor.size(0) - start));
      long[] values = new long[Math.toIntExact(piece.elementCount())];
      try (var arena = TensorArena.on(Device.cpu())) {
        Tensor onHost = arena.copyOf(piece);
        Tensor.wrap(MemorySegment.ofArray(values), DType.I64, piece.shape()).copyFrom(onHost);
      }
      for (int i = 0; i < values.length; i++) {
        reader.accept(start * width + i, values[i]);
      }
    }
  }
}
