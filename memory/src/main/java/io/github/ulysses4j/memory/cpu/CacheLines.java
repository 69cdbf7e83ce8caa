package io.github.ulysses4j.memory.cpu;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import org.jspecify.annotations.Nullable;

/**
 * Finds where an array's cache lines start. Java aligns arrays to 8 bytes, so most 512-bit loads
 * straddle two lines, which costs Intel's processors about a sixth of the products' speed.
 *
 * <p>The answer is stale once the collector has moved the array. Only speed may depend on it.
 */
final class CacheLines {
  static final int BYTES = 64;

  private static final @Nullable MethodHandle MEMSET = link();

  private CacheLines() {}

  /** Returns the first index at which a line starts, or 0 if native access is not enabled. */
  static int firstAligned(float[] array) {
    if (MEMSET == null) {
      return 0;
    }
    try {
      // A memset of zero bytes changes nothing, and returns the array's address.
      long address = (long) MEMSET.invokeExact(MemorySegment.ofArray(array), 0, 0L);
      return (int) (-address & (BYTES - 1)) / Float.BYTES;
    } catch (Throwable t) {
      throw new AssertionError(t);
    }
  }

  /** Returns null without native access, since linking would then print a warning. */
  @SuppressWarnings("restricted")
  private static @Nullable MethodHandle link() {
    if (!CacheLines.class.getModule().isNativeAccessEnabled() || ADDRESS.byteSize() != Long.BYTES) {
      return null;
    }
    Linker linker = Linker.nativeLinker();
    var signature = FunctionDescriptor.of(JAVA_LONG, ADDRESS, JAVA_INT, JAVA_LONG);
    return linker
        .defaultLookup()
        .find("memset")
        .map(symbol -> linker.downcallHandle(symbol, signature, Linker.Option.critical(true)))
        .orElse(null);
  }
}
