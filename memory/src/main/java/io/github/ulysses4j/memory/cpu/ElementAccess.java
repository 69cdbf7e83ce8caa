package io.github.ulysses4j.memory.cpu;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.github.ulysses4j.memory.DType;
import java.lang.foreign.MemorySegment;

/** Reads and writes single elements of any type, by their index in a segment. */
public final class ElementAccess {
  private ElementAccess() {}

  public static double getDouble(MemorySegment memory, DType dtype, long index) {
    return switch (dtype) {
      case F32 -> memory.getAtIndex(JAVA_FLOAT_UNALIGNED, index);
      case BF16 -> FloatCopier.fromBf16(memory.getAtIndex(JAVA_SHORT_UNALIGNED, index));
      case F16 -> Float.float16ToFloat(memory.getAtIndex(JAVA_SHORT_UNALIGNED, index));
      case F64 -> memory.getAtIndex(JAVA_DOUBLE_UNALIGNED, index);
      case I32, I64, U8, BOOL -> (double) getLong(memory, dtype, index);
    };
  }

  public static void setDouble(MemorySegment memory, DType dtype, long index, double value) {
    switch (dtype) {
      case F32 -> memory.setAtIndex(JAVA_FLOAT_UNALIGNED, index, (float) value);
      case BF16 ->
          memory.setAtIndex(JAVA_SHORT_UNALIGNED, index, FloatCopier.toBf16(toOddFloat(value)));
      case F16 ->
          memory.setAtIndex(JAVA_SHORT_UNALIGNED, index, Float.floatToFloat16(toOddFloat(value)));
      case F64 -> memory.setAtIndex(JAVA_DOUBLE_UNALIGNED, index, value);
      case I32, I64, U8 -> setLong(memory, dtype, index, (long) value);
      case BOOL -> setLong(memory, dtype, index, value != 0 ? 1 : 0);
    }
  }

  static long getLong(MemorySegment memory, DType dtype, long index) {
    return switch (dtype) {
      case I32 -> memory.getAtIndex(JAVA_INT_UNALIGNED, index);
      case I64 -> memory.getAtIndex(JAVA_LONG_UNALIGNED, index);
      case U8 -> Byte.toUnsignedLong(memory.get(JAVA_BYTE, index));
      case BOOL -> memory.get(JAVA_BYTE, index) != 0 ? 1 : 0;
      case F32, BF16, F16, F64 -> (long) getDouble(memory, dtype, index);
    };
  }

  static void setLong(MemorySegment memory, DType dtype, long index, long value) {
    switch (dtype) {
      case I32 ->
          memory.setAtIndex(
              JAVA_INT_UNALIGNED, index, Math.clamp(value, Integer.MIN_VALUE, Integer.MAX_VALUE));
      case I64 -> memory.setAtIndex(JAVA_LONG_UNALIGNED, index, value);
      case U8 -> memory.set(JAVA_BYTE, index, (byte) Math.clamp(value, 0, 255));
      case BOOL -> memory.set(JAVA_BYTE, index, (byte) (value != 0 ? 1 : 0));
      case F32, BF16, F16 -> setDouble(memory, dtype, index, toOddDouble(value));
      case F64 -> setDouble(memory, dtype, index, (double) value);
    }
  }

  /**
   * Rounds to odd: an inexact value goes to the neighbouring float whose last bit is 1. That avoids
   * double rounding. Rounding to nearest here could land exactly on a tie of bf16 or f16, which the
   * second rounding might then break the wrong way.
   */
  private static float toOddFloat(double value) {
    float nearest = (float) value;
    if (nearest == value || (Float.floatToRawIntBits(nearest) & 1) == 1) {
      return nearest;
    }
    return Math.nextAfter(nearest, value);
  }

  /** As {@link #toOddFloat}, for an integer with more bits than a double has. */
  private static double toOddDouble(long value) {
    long lowBits = 0x7ff; // a long has 11 more bits than a double's significand
    if (Math.abs((double) value) < 0x1p53 || (value & lowBits) == 0) {
      return (double) value;
    }
    return (double) ((value & ~lowBits) | (lowBits + 1));
  }
}
