package io.github.ulysses4j.collectives.trace;

import io.github.ulysses4j.collectives.trace.TraceEvent.Kind;
import java.util.function.ObjLongConsumer;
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

  private JfrGate() {}

  /**
   * Begins an event, or returns null if no recording has such events enabled. The result commits
   * the event, given the offset from the event's times to those of {@link System#nanoTime}.
   */
  static @Nullable ObjLongConsumer<TraceEvent> begin(Kind kind, boolean onGpu, int rank) {
    return PRESENT && FlightRecorder.isInitialized() ? JfrEvents.begin(kind, onGpu, rank) : null;
  }
}
