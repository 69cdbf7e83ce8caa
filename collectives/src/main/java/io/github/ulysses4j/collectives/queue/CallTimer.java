package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.trace.MeterCounters;
import io.github.ulysses4j.collectives.trace.RankTimeline;
import io.github.ulysses4j.collectives.trace.TraceBuffer;
import io.github.ulysses4j.collectives.trace.TraceEvent;
import io.github.ulysses4j.collectives.trace.TraceEvent.Subject;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Reports one call, and the waits for it, to its rank's {@link RankTimeline}. Any thread may use
 * it.
 */
final class CallTimer {
  private final RankTimeline timeline;
  private final CallProgram program;
  private final MeterCounters counters;
  private final boolean waitIsIdle;
  private final @Nullable TraceBuffer traceAtIssue;

  /** Records a call or a wait that has ended. Times are in nanoseconds. */
  interface Recorder {
    void record(long start, long end, long peerWaitNanos);
  }

  CallTimer(
      RankTimeline timeline, CallProgram program, MeterCounters counters, boolean waitIsIdle) {
    this.timeline = timeline;
    this.program = program;
    this.counters = counters;
    this.waitIsIdle = waitIsIdle;
    this.traceAtIssue = timeline.trace();
  }

  RankTimeline timeline() {
    return timeline;
  }

  /** Runs the call of a rank that has no GPU. */
  void runOnHost(Runnable call) {
    Recorder recorder = beginCall();
    if (recorder == null) {
      call.run();
      return;
    }
    long start = System.nanoTime();
    try {
      call.run();
    } finally {
      recorder.record(start, System.nanoTime(), 0);
    }
  }

  /** Returns null if nothing records the call, which then need not be timed. */
  @Nullable Recorder beginCall() {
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

  Recorder beginWait(boolean onGpu) {
    Consumer<TraceEvent> listener = timeline.begin(TraceEvent.Kind.WAIT, onGpu, timeline.trace());
    return (start, end, peerWaitNanos) -> {
      long nanos = Math.max(0, end - start);
      long idle = waitIsIdle ? nanos : Math.clamp(peerWaitNanos, 0, nanos);
      timeline.addWait(counters, onGpu, nanos, idle);
      if (listener != null) {
        listener.accept(
            new TraceEvent(subject(TraceEvent.Kind.WAIT), onGpu, start, start + nanos, idle));
      }
    };
  }

  private Subject subject(TraceEvent.Kind kind) {
    return new Subject(
        kind, program.name(), program.size(), program.bytes(), program.auxiliaryBytes());
  }
}
