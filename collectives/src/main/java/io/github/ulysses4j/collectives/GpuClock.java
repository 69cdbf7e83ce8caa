package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.cuda.CudaEvent;
import io.github.ulysses4j.memory.CudaDevice;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/**
 * Tells when a GPU reached points in its streams, once it has, so the host never waits. Its times
 * are nanoseconds from the first point read. Its {@link RankTimeline} owns and guards it.
 */
final class GpuClock implements AutoCloseable {
  /** Bounds the events that are kept for a meter that nobody reads. */
  private static final int MOST_UNREAD = 64;

  /** CUDA gives an interval as a float, which resolves 8 ns at this distance. */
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
   * Returns what to add to a time that was read, to get {@link System#nanoTime}. No mark is reached
   * before it is made, and one on an idle stream is reached at once, so the tightest bound is good.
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
  static final class Mark implements AutoCloseable {
    private final CudaEvent event;
    private final long madeAt;
    private int owners = 1;
    private long time;

    Mark(CudaDevice stream) {
      event = stream.context().createTimingEvent();
      madeAt = System.nanoTime();
      try {
        event.record(stream.stream());
      } catch (RuntimeException e) {
        event.close();
        throw e;
      }
    }

    long time() {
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
