package io.github.ulysses4j.collectives.trace;

import io.github.ulysses4j.collectives.trace.GpuClock.Mark;
import io.github.ulysses4j.collectives.trace.TraceEvent.Kind;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import java.util.function.ObjLongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Accounts for one rank's time. It meters spans and waits, and passes the same times to the rank's
 * trace and to Flight Recorder. The rank's call queue owns it, and any thread may use it.
 */
public final class RankTimeline {
  private final Transport world;
  private final @Nullable CudaDevice gpu;
  private final GpuClock clock = new GpuClock();
  private final Deque<OpenSpan> openSpans = new ArrayDeque<>();
  private volatile @Nullable TraceBuffer trace;
  private long waited;
  private long latestBoundary = Long.MIN_VALUE;
  private boolean closed;

  public RankTimeline(Transport world, Device device) {
    this.world = world;
    this.gpu = device instanceof CudaDevice cuda ? cuda : null;
  }

  public boolean isOnGpu() {
    return gpu != null;
  }

  public synchronized TraceBuffer startTrace(int capacity) {
    checkOpen();
    if (trace != null) {
      throw new IllegalStateException(
          "Rank %d is being traced already. Write or close that trace first."
              .formatted(world.rank));
    }
    var started = new TraceBuffer(world.rank, System.nanoTime(), capacity);
    trace = started;
    return started;
  }

  public synchronized void stopTrace(TraceBuffer buffer) {
    if (trace == buffer) {
      trace = null;
    }
  }

  /** Returns the running trace, which gets the events that begin now, or null if there is none. */
  public @Nullable TraceBuffer trace() {
    return trace;
  }

  /** Begins an event. Returns the consumer of the finished event, or null if nothing records it. */
  public @Nullable Consumer<TraceEvent> begin(
      Kind kind, boolean onGpu, @Nullable TraceBuffer into) {
    ObjLongConsumer<TraceEvent> event = JfrGate.begin(kind, onGpu, world.rank);
    if (event == null) {
      return into == null ? null : into::add;
    }
    return traced -> {
      event.accept(traced, onGpu ? clock.hostOffset() : 0);
      if (into != null) {
        into.add(traced);
      }
    };
  }

  /** Opens a span, and returns the action that ends it and any span still open inside it. */
  public synchronized Runnable span(String name, MeterCounters counters) {
    checkOpen();
    var span = new OpenSpan(name, counters);
    openSpans.push(span);
    atSpanBoundary(span::began);
    return span::close;
  }

  /** Meters a wait. A host's wait is not subtracted from a GPU's span, since the GPU runs on. */
  public synchronized void addWait(MeterCounters counters, boolean onGpu, long nanos, long idle) {
    counters.add(new MeterCounters.Totals(0, 0, 0, nanos - idle, idle, 0));
    if (onGpu == isOnGpu()) {
      waited += nanos;
    }
  }

  /** See {@link GpuClock#whenReached}. The action runs under this object's lock. */
  public synchronized void whenReached(List<Mark> marks, Runnable action) {
    orAbort(() -> clock.whenReached(marks, action));
  }

  /** Meters and records every span, call and wait that the GPU has passed. */
  public synchronized void update() {
    orAbort(clock::readReached);
  }

  /** Waits for the GPU, reads all of its marks, and returns {@link GpuClock#hostOffset}. */
  public long flushGpuTimes() {
    if (gpu == null) {
      return 0;
    }
    gpu.synchronize();
    var onIdleStream = new Mark(gpu);
    try {
      onIdleStream.awaitReached();
      synchronized (this) {
        update();
        clock.read(onIdleStream);
        return clock.hostOffset();
      }
    } finally {
      synchronized (this) {
        onIdleStream.close();
      }
    }
  }

  public synchronized void close() {
    closed = true;
    trace = null;
    update();
    orAbort(clock::close);
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException(
          "Rank %d has closed its world. Keep the world open while its splits are in use."
              .formatted(world.rank));
    }
  }

  /**
   * Passes the action the time at which the device reaches this point. These times never decrease,
   * even where a GPU's times are rounded.
   */
  private void atSpanBoundary(LongConsumer action) {
    CudaDevice stream = gpu;
    if (stream == null) {
      action.accept(System.nanoTime());
    } else if (!closed) {
      orAbort(
          () -> {
            var mark = new Mark(stream);
            clock.whenReached(
                List.of(mark),
                () -> {
                  latestBoundary = Math.max(latestBoundary, mark.time());
                  action.accept(latestBoundary);
                });
          });
    }
  }

  /** A faulted GPU throws from every call. The rank's next call then reports the failure. */
  private void orAbort(Runnable work) {
    try {
      work.run();
    } catch (RuntimeException e) {
      world.abort(e);
    }
  }

  private final class OpenSpan {
    private final String name;
    private final MeterCounters counters;

    /** The nearest counters that an enclosing span adds to. This span does not add to them. */
    private final @Nullable MeterCounters countedByOuter;

    private final @Nullable Consumer<TraceEvent> listener;
    private boolean begun;
    private long start;
    private long waitedBefore;

    private OpenSpan(String name, MeterCounters counters) {
      this.name = name;
      this.counters = counters;
      this.countedByOuter = counters.firstThat(this::isCountedByOpenSpan);
      this.listener = begin(Kind.COMPUTE, isOnGpu(), trace);
    }

    private void close() {
      synchronized (RankTimeline.this) {
        while (openSpans.contains(this)) {
          atSpanBoundary(openSpans.pop()::ended);
        }
      }
    }

    private boolean isCountedByOpenSpan(MeterCounters candidate) {
      for (OpenSpan outer : openSpans) {
        if (outer.counters.firstThat(candidate::equals) != null) {
          return true;
        }
      }
      return false;
    }

    private void began(long now) {
      begun = true;
      start = now;
      waitedBefore = waited;
    }

    private void ended(long now) {
      if (!begun) {
        return;
      }
      long computed = Math.max(0, now - start - (waited - waitedBefore));
      counters.addBelow(countedByOuter, new MeterCounters.Totals(0, 0, 0, 0, 0, computed));
      if (listener != null) {
        listener.accept(new TraceEvent(Kind.COMPUTE, name, 0, 0, 0, isOnGpu(), start, now, 0));
      }
    }
  }
}
