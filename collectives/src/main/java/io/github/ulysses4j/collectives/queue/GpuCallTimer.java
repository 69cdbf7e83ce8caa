package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.queue.CallTimer.Recorder;
import io.github.ulysses4j.collectives.trace.GpuClock.Mark;
import io.github.ulysses4j.collectives.trace.RankTimeline;
import io.github.ulysses4j.memory.CudaDevice;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Times one call on the GPU, and also the stall of the caller's stream while it waits for that
 * call. The host cannot measure either, since it does not wait. The monitor of {@link GpuCalls}
 * guards the stall. The communication thread sets the other marks, before the call is joined.
 */
final class GpuCallTimer implements AutoCloseable {
  private record OpenInterval(Recorder recorder, Mark start) {}

  private final CudaDevice device;
  private final CallTimer timer;
  private final RankTimeline timeline;
  private volatile @Nullable OpenInterval call;
  private volatile @Nullable Mark arrival;
  private volatile @Nullable Mark callEnd;
  private @Nullable OpenInterval stall;

  GpuCallTimer(CudaDevice device, CallTimer timer) {
    this.device = device;
    this.timer = timer;
    this.timeline = timer.timeline();
  }

  /** Runs the work that queues the call on its stream, between two marks if the call is timed. */
  void queue(Runnable work) {
    Recorder recorder = timer.beginCall();
    if (recorder != null) {
      call = new OpenInterval(recorder, new Mark(device.communication()));
    }
    work.run();
    if (recorder != null) {
      callEnd = new Mark(device.communication());
    }
  }

  /** Marks where the communication stream has stopped waiting for peers. The last mark counts. */
  void markArrival() {
    try (Mark _ = arrival) {
      arrival = new Mark(device.communication());
    }
  }

  void startStall() {
    if (stall == null) {
      stall = new OpenInterval(timer.beginWait(true), new Mark(device));
    }
  }

  /** Hands the marks to the timeline. The caller's stream must be waiting for the call by now. */
  void report() {
    OpenInterval ran = call;
    Mark ranUntil = callEnd;
    if (ran != null && ranUntil != null) {
      call = null;
      callEnd = null;
      timeline.whenReached(
          List.of(ran.start(), ranUntil),
          () -> ran.recorder().record(ran.start().time(), ranUntil.time(), 0));
    }
    OpenInterval stalled = stall;
    if (stalled != null) {
      Mark start = stalled.start();
      Mark stop = new Mark(device);
      Mark arrived = arrival;
      stall = null;
      arrival = null;
      timeline.whenReached(
          arrived == null ? List.of(start, stop) : List.of(start, arrived, stop),
          () -> {
            long peerWaitNanos = arrived == null ? 0 : arrived.time() - start.time();
            stalled.recorder().record(start.time(), stop.time(), peerWaitNanos);
          });
    }
  }

  /** Releases the marks that were not reported. */
  @Override
  public void close() {
    try (Mark _ = startOf(call);
        Mark _ = startOf(stall);
        Mark _ = arrival;
        Mark _ = callEnd) {
      call = null;
      stall = null;
      arrival = null;
      callEnd = null;
    }
  }

  private static @Nullable Mark startOf(@Nullable OpenInterval interval) {
    return interval == null ? null : interval.start();
  }
}
