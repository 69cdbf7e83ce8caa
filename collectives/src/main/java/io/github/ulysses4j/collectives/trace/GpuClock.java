package io.github.ulysses4j.collectives.trace;

import io.github.ulysses4j.bindings.cuda.CudaEvent;
import io.github.ulysses4j.memory.CudaDevice;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/**
 * Finds the times at which a GPU reached marks in its streams. A mark is read only after the GPU
 * has passed it, so the host never waits. Times are in nanoseconds from the first mark read. A
 * {@link RankTimeline} owns the clock, and guards it with its lock.
 */
public final class GpuClock implements AutoCloseable {
  /**
   * Beyond this many unread entries, adding one reads those that are ready. That bounds the CUDA
   * events that are kept when nobody reads the meter.
   */
  private static final int MOST_UNREAD = 64;

  /**
   * Each mark is timed from an earlier one, the anchor, which moves on after this long. CUDA
   * returns an interval as a float, whose resolution is 8 ns at 100 ms.
   */
  private static final long FARTHEST_ANCHOR_NANOS = 100_000_000;

  private record Reading(List<Mark> marks, Runnable action) {}

  private final Queue<Reading> unread = new ArrayDeque<>();
  private @Nullable Mark anchor;
  private long hostOffset = Long.MIN_VALUE;

  /**
   * Takes over the marks, and runs the action once they have their times and all earlier actions
   * have run. The GPU must reach the last mark after the others.
   */
  void whenReached(List<Mark> marks, Runnable action) {
    unread.add(new Reading(marks, action));
    if (unread.size() > MOST_UNREAD) {
      readReached();
    }
  }

  void readReached() {
    while (!unread.isEmpty() && unread.element().marks().getLast().event.query()) {
      Reading reading = unread.remove();
      try {
        reading.marks().forEach(this::read);
        reading.action().run();
      } finally {
        reading.marks().forEach(Mark::close);
      }
    }
  }

  /**
   * Returns what to add to a time of this clock to get {@link System#nanoTime}. The GPU never
   * reaches a mark before the host has made it, which bounds the offset from below. A mark on an
   * idle stream is reached at once, so the largest such bound is close.
   */
  long hostOffset() {
    return hostOffset;
  }

  /** Tightens {@link #hostOffset} with a mark that the GPU has reached. */
  void read(Mark mark) {
    Mark from = anchor;
    mark.time = from == null ? 0 : from.time + mark.event.elapsedSince(from.event).toNanos();
    hostOffset = Math.max(hostOffset, mark.madeAt - mark.time);
    if (from == null || mark.time - from.time > FARTHEST_ANCHOR_NANOS) {
      mark.owners++;
      moveAnchor(mark);
    }
  }

  @Override
  public void close() {
    while (!unread.isEmpty()) {
      unread.remove().marks().forEach(Mark::close);
    }
    moveAnchor(null);
  }

  private void moveAnchor(@Nullable Mark mark) {
    try (Mark _ = anchor) {
      anchor = mark;
    }
  }

  /** The end of the work now queued on a stream. Its maker closes it, or hands it to a clock. */
  public static final class Mark implements AutoCloseable {
    private final CudaEvent event;
    private final long madeAt;
    private int owners = 1;
    private long time;

    public Mark(CudaDevice stream) {
      event = stream.context().createTimingEvent();
      madeAt = System.nanoTime();
      try {
        event.record(stream.stream());
      } catch (RuntimeException e) {
        event.close();
        throw e;
      }
    }

    public long time() {
      return time;
    }

    void awaitReached() {
      event.synchronize();
    }

    @Override
    public void close() {
      if (--owners == 0) {
        event.close();
      }
    }
  }
}
