package io.github.ulysses4j.collectives;

import jdk.jfr.FlightRecorder;
import org.jspecify.annotations.Nullable;

/**
 * The gate to Flight Recorder. The first use of an event class starts much of the recorder, and a
 * linked runtime may lack it, so {@link JfrEvents} is loaded only once the recorder is running.
 */
final class Jfr {
  private static final boolean PRESENT =
      ModuleLayer.boot().findModule("jdk.jfr").filter(Jfr.class.getModule()::canRead).isPresent();

  /** An event that a recording wants. */
  interface Begun {
    /** The offset takes the slice's times to those of {@link System#nanoTime}. */
    void commit(int rank, Slice slice, long hostOffset);
  }

  private Jfr() {}

  /** Returns null unless a recording has such events enabled. */
  static @Nullable Begun begin(Slice.Kind kind, boolean onGpu) {
    return PRESENT && FlightRecorder.isInitialized() ? JfrEvents.begin(kind, onGpu) : null;
  }
}
