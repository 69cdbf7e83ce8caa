package io.github.ulysses4j.memory;

import java.util.Locale;

/** The type of a tensor's elements, which are stored little-endian. */
public enum DType {
  /** IEEE single precision. */
  F32(4, true),
  /** Brain floating point: the upper half of an {@link #F32}. */
  BF16(2, true),
  /** IEEE half precision. */
  F16(2, true),
  /** IEEE double precision. */
  F64(8, true),
  /** A signed 32-bit integer. */
  I32(4, false),
  /** A signed 64-bit integer. */
  I64(8, false),
  /** An unsigned byte. */
  U8(1, false),
  /** A byte that is false when 0 and true otherwise. */
  BOOL(1, false);

  private final int byteSize;
  private final boolean floatingPoint;

  DType(int byteSize, boolean floatingPoint) {
    this.byteSize = byteSize;
    this.floatingPoint = floatingPoint;
  }

  /** Returns the size of one element in bytes. */
  public int byteSize() {
    return byteSize;
  }

  /** Returns whether this is one of the floating-point types. */
  public boolean isFloatingPoint() {
    return floatingPoint;
  }

  /** Returns the name in lower case, such as {@code bf16}. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
