package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.cuda.CudaEvent;
import io.github.ulysses4j.collectives.PendingCall.Wait;
import io.github.ulysses4j.memory.CudaDevice;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Times, on the GPU, how long the caller's stream stands still for one call. The host cannot tell,
 * since it does not wait. The call's {@link StreamCalls} guards it, except for the arrival.
 */
final class StallClock implements AutoCloseable {
  private final CudaDevice device;
  private final Tally tally;
  private final Wait wait;
  private volatile @Nullable CudaEvent arrival;
  private @Nullable CudaEvent start;
  private @Nullable CudaEvent stop;

  StallClock(CudaDevice device, Tally tally, Wait wait) {
    this.device = device;
    this.tally = tally;
    this.wait = wait;
  }

  /** Marks where the communication stream has stopped waiting for peers. The last mark counts. */
  void markArrival() {
    arrival = record(arrival, device.communication());
  }

  void start() {
    if (start == null) {
      start = record(null, device);
    }
  }

  /** Returns whether there is a time to read, which there is not if nobody waited. */
  boolean stop() {
    if (start != null) {
      stop = record(null, device);
    }
    return stop != null;
  }

  boolean isReadable() {
    return Objects.requireNonNull(stop).query();
  }

  void addToMeter() {
    CudaEvent from = Objects.requireNonNull(start);
    long stalled = Math.max(0, Objects.requireNonNull(stop).elapsedSince(from).toNanos());
    CudaEvent arrived = arrival;
    long forPeers = arrived == null ? 0 : arrived.elapsedSince(from).toNanos();
    long idle = wait == Wait.IDLE ? stalled : Math.clamp(forPeers, 0, stalled);
    tally.update(meter -> meter.plusWait(stalled - idle, idle));
  }

  @Override
  public void close() {
    for (CudaEvent event : new @Nullable CudaEvent[] {arrival, start, stop}) {
      if (event != null) {
        event.close();
      }
    }
  }

  private static CudaEvent record(@Nullable CudaEvent earlier, CudaDevice on) {
    CudaEvent event = earlier == null ? on.context().createTimingEvent() : earlier;
    event.record(on.stream());
    return event;
  }
}
