package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.PendingCall.Wait;
import io.github.ulysses4j.collectives.Slice.Subject;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Reports one call, and the waits for it, to its rank's {@link Timeline}. Any thread may use it.
 */
final class CallTimer {
  private final Timeline timeline;
  private final Operation operation;
  private final Tally tally;
  private final Wait wait;
  private final @Nullable TraceBuffer traceAtIssue;

  /** Takes the times of an event that has ended. */
  interface Ending {
    void at(long start, long end, long forPeers);
  }

  CallTimer(Timeline timeline, Operation operation, Tally tally, Wait wait) {
    this.timeline = timeline;
    this.operation = operation;
    this.tally = tally;
    this.wait = wait;
    this.traceAtIssue = timeline.trace();
  }

  Timeline timeline() {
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
    Consumer<Slice> listener = timeline.begin(Slice.Kind.COMMUNICATION, onGpu, traceAtIssue);
    if (listener == null) {
      return null;
    }
    return (start, end, _) ->
        listener.accept(new Slice(subject(Slice.Kind.COMMUNICATION), onGpu, start, end, 0));
  }

  Ending beginWait(boolean onGpu) {
    Consumer<Slice> listener = timeline.begin(Slice.Kind.WAIT, onGpu, timeline.trace());
    return (start, end, forPeers) -> {
      long nanos = Math.max(0, end - start);
      long idle = wait == Wait.IDLE ? nanos : Math.clamp(forPeers, 0, nanos);
      timeline.addWait(tally, onGpu, nanos, idle);
      if (listener != null) {
        listener.accept(new Slice(subject(Slice.Kind.WAIT), onGpu, start, start + nanos, idle));
      }
    };
  }

  private Subject subject(Slice.Kind kind) {
    return new Subject(
        kind, operation.name(), operation.size(), operation.bytes(), operation.auxiliaryBytes());
  }
}
