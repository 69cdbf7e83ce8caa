package io.github.ulysses4j.bindings.testing;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.Cuda;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.List;

/** The extra exports of the emulator's stand-in for the CUDA driver. Any thread may use them. */
@SuppressWarnings("restricted")
public final class Emulator {
  private static final int REPORT_BYTES = 1 << 20;

  private Emulator() {}

  /**
   * Tells whether the driver in use is the stand-in. The GPU check sets the property {@code
   * ulysses4j.test.asHardware}, so that its rehearsal takes the paths that a real GPU will.
   */
  public static boolean isActive() {
    return !Boolean.getBoolean("ulysses4j.test.asHardware")
        && Cuda.isAvailable()
        && Cuda.device(0).name().contains("emulator");
  }

  /** Returns the faults reported since the last call, and forgets them. */
  public static List<String> takeReports() {
    try (var arena = Arena.ofConfined()) {
      MemorySegment text = arena.allocate(REPORT_BYTES);
      call(
          "cuEmulatorTakeReports",
          FunctionDescriptor.of(JAVA_LONG, ADDRESS, JAVA_LONG),
          text,
          text.byteSize());
      return text.getString(0).lines().toList();
    }
  }

  /** Returns a counter, such as {@code launches}, {@code hostWaits} or {@code liveAllocations}. */
  public static long counter(String name) {
    try (var arena = Arena.ofConfined()) {
      return call(
          "cuEmulatorCounter", FunctionDescriptor.of(JAVA_LONG, ADDRESS), arena.allocateFrom(name));
    }
  }

  private static long call(String function, FunctionDescriptor descriptor, Object... arguments) {
    MemorySegment address =
        SymbolLookup.libraryLookup(Cuda.library().path(), Arena.global())
            .find(function)
            .orElseThrow(() -> new IllegalStateException(Cuda.library() + " is not the emulator."));
    try {
      return (long)
          Linker.nativeLinker().downcallHandle(address, descriptor).invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw new AssertionError(function + " failed", e);
    }
  }
}
