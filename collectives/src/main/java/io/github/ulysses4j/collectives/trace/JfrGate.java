package io.github.ulysses4j.collectives.trace;

import jdk.jfr.FlightRecorder;
import org.jspecify.annotations.Nullable;

/**
 * The gate to Flight Recorder. The first use of an event class starts much of the recorder, and a
 * linked runtime may lack it, so {@link JfrEvents} is loaded only once the recorder is running.
 */
final class JfrGate {
  private static final boolean PRESENT =
      ModuleLayer.boot()
          .findModule("jdk.jfr")
          .filter(JfrGate.class.getModule()::canRead)
          .isPresent();

  /** An event that has begun, and that a recording has enabled. */
  interface OpenEvent {
    /** Adding the offset to the event's times gives those of {@link System#nanoTime}. */
    void commit(int rank, TraceEvent traced, long hostOffset);
  }

  private JfrGate() {}

  /** Returns null unless a recording has such events enabled. */
  static @Nullable OpenEvent begin(TraceEvent.Kind kind, boolean onGpu) {
    return PRESENT && FlightRecorder.isInitialized() ? JfrEvents.begin(kind, onGpu) : null;
  }
}
