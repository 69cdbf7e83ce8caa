package io.github.ulysses4j.memory;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.github.ulysses4j.memory.internal.FloatRuns;
import java.lang.foreign.MemorySegment;

/** Reads and writes single elements of any type, by their index in a segment. */
final class Elements {
  private Elements() {}

  static double getDouble(MemorySegment memory, DType dtype, long index) {
    return switch (dtype) {
      case F32 -> memory.getAtIndex(JAVA_FLOAT_UNALIGNED, index);
      case BF16 -> FloatRuns.fromBf16(memory.getAtIndex(JAVA_SHORT_UNALIGNED, index));
      case F16 -> Float.float16ToFloat(memory.getAtIndex(JAVA_SHORT_UNALIGNED, index));
      case F64 -> memory.getAtIndex(JAVA_DOUBLE_UNALIGNED, index);
      case I32, I64, U8, BOOL -> (double) getLong(memory, dtype, index);
    };
  }

  static void setDouble(MemorySegment memory, DType dtype, long index, double value) {
    switch (dtype) {
      case F32 -> memory.setAtIndex(JAVA_FLOAT_UNALIGNED, index, (float) value);
      case BF16 -> memory.setAtIndex(JAVA_SHORT_UNALIGNED, index, FloatRuns.toBf16((float) value));
      case F16 ->
          memory.setAtIndex(JAVA_SHORT_UNALIGNED, index, Float.floatToFloat16((float) value));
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
      case F32, BF16, F16, F64 -> setDouble(memory, dtype, index, (double) value);
    }
  }
}
