package io.github.ulysses4j.bindings.internal;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;

/** Reads what C functions return through pointers. */
public final class OutParameters {
  private OutParameters() {}

  /** Passes a call a pointer to a zeroed int, and returns the value that the call stores there. */
  public static int ofInt(Consumer<MemorySegment> call) {
    return (int) ofLong(call); // a little-endian long starts with its low 32 bits
  }

  /** Like {@link #ofInt}, for a 64-bit size, handle or address. */
  public static long ofLong(Consumer<MemorySegment> call) {
    try (var arena = Arena.ofConfined()) {
      MemorySegment cell = arena.allocate(JAVA_LONG);
      call.accept(cell);
      return cell.get(JAVA_LONG, 0);
    }
  }

  /** Reads a C string, and gives "" for NULL. */
  @SuppressWarnings("restricted")
  public static String string(MemorySegment pointer) {
    return pointer.address() == 0 ? "" : pointer.reinterpret(Long.MAX_VALUE).getString(0);
  }
}
