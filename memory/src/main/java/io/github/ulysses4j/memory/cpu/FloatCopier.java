package io.github.ulysses4j.memory.cpu;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.github.ulysses4j.memory.DType;
import java.lang.foreign.MemorySegment;

/**
 * Copies contiguous runs of f32, bf16 or f16 elements between a segment and a {@code float[]}.
 *
 * <p>Segments are accessed only by bulk copies, and the conversions run between arrays, where the
 * JIT vectorises them. So the speed does not depend on which kinds of segment other code has used.
 * Each thread needs its own instance.
 */
public final class FloatCopier {
  private final MemorySegment memory;
  private final DType dtype;
  private final short[] halves;

  public FloatCopier(MemorySegment memory, DType dtype, int longestRun) {
    if (!handles(dtype)) {
      throw new IllegalArgumentException(dtype + " is not f32, bf16 or f16.");
    }
    this.memory = memory;
    this.dtype = dtype;
    this.halves = new short[dtype == DType.F32 ? 0 : longestRun];
  }

  /** Returns whether the type is f32, bf16 or f16, whose every value a {@code float} holds. */
  public static boolean handles(DType dtype) {
    return dtype == DType.F32 || dtype == DType.BF16 || dtype == DType.F16;
  }

  /** Widens a bf16 exactly. */
  public static float fromBf16(short bits) {
    return Float.intBitsToFloat(bits << 16);
  }

  /** Rounds to nearest even. A NaN stays a NaN, where rounding its bits could give infinity. */
  public static short toBf16(float value) {
    int bits = Float.floatToIntBits(value); // every NaN becomes 0x7fc00000
    return (short) ((bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16);
  }

  /** Reads {@code count} elements, from element {@code index} on, into the array. */
  public void read(long index, float[] into, int at, int count) {
    if (dtype == DType.F32) {
      MemorySegment.copy(memory, JAVA_FLOAT_UNALIGNED, index * Float.BYTES, into, at, count);
      return;
    }
    MemorySegment.copy(memory, JAVA_SHORT_UNALIGNED, index * Short.BYTES, halves, 0, count);
    if (dtype == DType.BF16) {
      for (int i = 0; i < count; i++) {
        into[at + i] = fromBf16(halves[i]);
      }
    } else {
      for (int i = 0; i < count; i++) {
        into[at + i] = Float.float16ToFloat(halves[i]);
      }
    }
  }

  /** Writes {@code count} elements of the array, from element {@code index} on. */
  public void write(long index, float[] from, int at, int count) {
    if (dtype == DType.F32) {
      MemorySegment.copy(from, at, memory, JAVA_FLOAT_UNALIGNED, index * Float.BYTES, count);
      return;
    }
    if (dtype == DType.BF16) {
      for (int i = 0; i < count; i++) {
        halves[i] = toBf16(from[at + i]);
      }
    } else {
      for (int i = 0; i < count; i++) {
        halves[i] = Float.floatToFloat16(from[at + i]);
      }
    }
    MemorySegment.copy(halves, 0, memory, JAVA_SHORT_UNALIGNED, index * Short.BYTES, count);
  }
}
