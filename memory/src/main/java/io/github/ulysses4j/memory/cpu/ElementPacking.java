package io.github.ulysses4j.memory.cpu;

import io.github.ulysses4j.memory.DType;

/**
 * How elements are packed into the 32-bit words of a row. {@link GemvKernels} unpack a vector of
 * words with shifts, so that no second vector shape is needed. That gives one vector for each
 * <i>part</i>: part {@code p} holds element {@code p} of every word.
 */
public enum ElementPacking {
  /** One f32. */
  WHOLE(1),
  /** Two bf16. */
  PAIRS(2),
  /** Four signed bytes. */
  QUADS(4);

  final int parts;

  ElementPacking(int parts) {
    this.parts = parts;
  }

  /** Returns the packing for f32, bf16, f16 (first widened to f32) or u8 (read as signed). */
  public static ElementPacking of(DType dtype) {
    return dtype == DType.BF16 ? PAIRS : dtype == DType.U8 ? QUADS : WHOLE;
  }

  float element(int word, int part) {
    return switch (this) {
      case WHOLE -> Float.intBitsToFloat(word);
      case PAIRS -> Float.intBitsToFloat(part == 0 ? word << 16 : word & 0xffff0000);
      case QUADS -> (word << (24 - 8 * part)) >> 24;
    };
  }
}
