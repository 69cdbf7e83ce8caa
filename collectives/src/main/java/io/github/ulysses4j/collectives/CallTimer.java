package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.HostCall.Wait;
import io.github.ulysses4j.collectives.TraceEvent.Subject;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Reports one call, and the waits for it, to its rank's {@link RankTimeline}. Any thread may use
 * it.
 */
final class CallTimer {
  private final RankTimeline timeline;
  private final CallProgram operation;
  private final MeterCounters tally;
  private final Wait wait;
  private final @Nullable TraceBuffer traceAtIssue;

  /** Takes the times of an event that has ended. */
  interface Ending {
    void at(long start, long end, long forPeers);
  }

  CallTimer(RankTimeline timeline, CallProgram operation, MeterCounters tally, Wait wait) {
    this.timeline = timeline;
    this.operation = operation;
    this.tally = tally;
    this.wait = wait;
    this.traceAtIssue = timeline.trace();
  }

  RankTimeline timeline() {
    return timeline;
  }

  /** Runs the call of a rank that has no GPU. */
  void runOnHost(Runnable call) {
    Ending ending = beginCall();
    if (ending == null) {
      call.run();
      return;
    }
    long start = System.nanoTime();
    try {
      call.run();
    } finally {
      ending.at(start, System.nanoTime(), 0);
    }
  }

  /** Returns null if nothing records the call, which then need not be timed. */
  @Nullable Ending beginCall() {
    boolean onGpu = timeline.isOnGpu();
    Consumer<TraceEvent> listener =
        timeline.begin(TraceEvent.Kind.COMMUNICATION, onGpu, traceAtIssue);
    if (listener == null) {
      return null;
    }
    return (start, end, _) ->
        listener.accept(
            new TraceEvent(subject(TraceEvent.Kind.COMMUNICATION), onGpu, start, end, 0));
  }

  Ending beginWait(boolean onGpu) {
    Consumer<TraceEvent> listener = timeline.begin(TraceEvent.Kind.WAIT, onGpu, timeline.trace());
    return (start, end, forPeers) -> {
      long nanos = Math.max(0, end - start);
      long idle = wait == Wait.IDLE ? nanos : Math.clamp(forPeers, 0, nanos);
      timeline.addWait(tally, onGpu, nanos, idle);
      if (listener != null) {
        listener.accept(
            new TraceEvent(subject(TraceEvent.Kind.WAIT), onGpu, start, start + nanos, idle));
      }
    };
  }

  private Subject subject(TraceEvent.Kind kind) {
    return new Subject(
        kind, operation.name(), operation.size(), operation.bytes(), operation.auxiliaryBytes());
  }
}
