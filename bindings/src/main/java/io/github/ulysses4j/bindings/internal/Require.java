package io.github.ulysses4j.bindings.internal;

import java.lang.foreign.MemorySegment;

/** Argument checks that the C libraries do not make themselves. */
public final class Require {
  private Require() {}

  public static void atLeast(long least, long value, String what) {
    if (value < least) {
      throw new IllegalArgumentException(
          what + " is " + value + ", but must be at least " + least + ".");
    }
  }

  /** Refuses a value outside {@code [0, count)}. */
  public static void below(int count, int value, String what) {
    if (value < 0 || value >= count) {
      throw new IllegalArgumentException(
          what + " is " + value + ", but must be from 0 to " + (count - 1) + ".");
    }
  }

  public static void address(long address, int alignment, String what) {
    if (address == 0) {
      throw new IllegalArgumentException(
          what + " has the address 0. Pass memory that is allocated.");
    }
    if (address % alignment != 0) {
      throw new IllegalArgumentException(
          "%s has the address 0x%s, which must be a multiple of %s."
              .formatted(what, Long.toHexString(address), alignment));
    }
  }

  public static void offHeap(MemorySegment segment, String what) {
    if (!segment.isNative()) {
      throw new IllegalArgumentException(
          what
              + " is in the Java heap, where it can move. Use memory from an Arena or a PinnedBuffer.");
    }
  }

  /** Refuses a NULL handle, and returns a copy that does not depend on the caller's arena. */
  public static MemorySegment handle(MemorySegment handle, String type) {
    if (!handle.isNative() || handle.address() == 0) {
      throw new IllegalArgumentException(
          "The handle is NULL or in the Java heap, but must be a live " + type + ".");
    }
    return MemorySegment.ofAddress(handle.address());
  }
}
