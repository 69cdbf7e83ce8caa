package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.trace.MeterCounters;
import io.github.ulysses4j.collectives.trace.RankTimeline;
import io.github.ulysses4j.collectives.trace.TraceBuffer;
import io.github.ulysses4j.collectives.trace.TraceEvent;
import io.github.ulysses4j.collectives.trace.TraceEvent.Kind;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Reports one call and the waits for it to a {@link RankTimeline}. Any thread may use it. */
record CallTimer(
    RankTimeline timeline,
    CallProgram program,
    MeterCounters counters,
    boolean waitIsIdle,
    @Nullable TraceBuffer traceAtIssue) {
  /** Records a call or a wait that has ended. Times are in nanoseconds. */
  interface Recorder {
    void record(long start, long end, long peerWaitNanos);
  }

  /** Runs and closes the program of a rank that has no GPU. */
  void runOnHost() {
    Recorder recorder = beginCall();
    long start = System.nanoTime();
    try (program) {
      program.run(() -> {});
    } finally {
      if (recorder != null) {
        recorder.record(start, System.nanoTime(), 0);
      }
    }
  }

  /** Returns null if nothing records the call, which then need not be timed. */
  @Nullable Recorder beginCall() {
    boolean onGpu = timeline.isOnGpu();
    Consumer<TraceEvent> listener = timeline.begin(Kind.COMMUNICATION, onGpu, traceAtIssue);
    if (listener == null) {
      return null;
    }
    return (start, end, _) -> listener.accept(event(Kind.COMMUNICATION, onGpu, start, end, 0));
  }

  Recorder beginWait(boolean onGpu) {
    Consumer<TraceEvent> listener = timeline.begin(Kind.WAIT, onGpu, timeline.trace());
    return (start, end, peerWaitNanos) -> {
      long nanos = Math.max(0, end - start);
      long idle = waitIsIdle ? nanos : Math.clamp(peerWaitNanos, 0, nanos);
      timeline.addWait(counters, onGpu, nanos, idle);
      if (listener != null) {
        listener.accept(event(Kind.WAIT, onGpu, start, start + nanos, idle));
      }
    };
  }

  private TraceEvent event(Kind kind, boolean onGpu, long start, long end, long idle) {
    long bytes = program.bytes;
    long auxiliary = program.auxiliaryBytes;
    return new TraceEvent(
        kind, program.name(), program.size, bytes, auxiliary, onGpu, start, end, idle);
  }
}
