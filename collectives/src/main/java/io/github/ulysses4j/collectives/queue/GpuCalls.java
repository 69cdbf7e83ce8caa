package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Event;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The calls of a rank on a GPU. Each runs on the communication stream, behind the work that the
 * caller had queued when it was issued. A call holds its memory until it is <i>joined</i>, which
 * means that the caller's stream has been made to wait for it. Whatever uses that memory next then
 * runs after the call.
 *
 * <p>A {@link CallQueue} owns it. Any thread may use it; its monitor also guards the state of each
 * call.
 */
final class GpuCalls {
  private static final long SHORTEST_PAUSE_NANOS = 10_000;
  private static final long LONGEST_PAUSE_NANOS = 500_000;

  private final CudaDevice device;
  private final Device stream;
  private final Transport world;
  private final Consumer<Runnable> reporter;
  private final Queue<GpuCall> unjoined = new ArrayDeque<>();
  private @Nullable Event lastJoined;

  /** Each {@code await} runs through the reporter. See {@link CallQueue#report}. */
  GpuCalls(CudaDevice device, Transport world, Consumer<Runnable> reporter) {
    this.reporter = reporter;
    this.device = device;
    this.stream = device.communication();
    this.world = world;
  }

  /** Wraps a program, whose scratch memory has been allocated, in a call. */
  synchronized QueuedCall begin(CallProgram program, CallTimer timer) {
    while (!unjoined.isEmpty() && unjoined.element().hasFinished()) {
      joinThrough(unjoined.element());
    }
    var call = new GpuCall(program, timer);
    unjoined.add(call);
    return call;
  }

  /**
   * Waits until the GPU has finished this world's joined calls. It does not synchronize the whole
   * stream, which other worlds may share.
   */
  void awaitJoined() throws InterruptedException {
    for (long pause = SHORTEST_PAUSE_NANOS; !haveJoinedFinished(); ) {
      LockSupport.parkNanos(pause);
      if (Thread.interrupted()) {
        throw new InterruptedException();
      }
      pause = Math.min(2 * pause, LONGEST_PAUSE_NANOS);
    }
  }

  synchronized void close() {
    keepAsLastJoined(null);
  }

  private synchronized boolean haveJoinedFinished() {
    return lastJoined == null || lastJoined.isDone();
  }

  private void keepAsLastJoined(@Nullable Event end) {
    try (Event _ = lastJoined) {
      lastJoined = end;
    }
  }

  /** The stream runs calls in order, so waiting for one is waiting for all before it. */
  private void joinThrough(GpuCall last) {
    while (!last.joined) {
      unjoined.remove().join();
    }
  }

  private final class GpuCall implements QueuedCall {
    private final CallProgram program;
    private final Event issued = device.record();
    private final GpuCallTimer clock;
    private final HostCall queuing;
    private volatile @Nullable Event finished;
    private boolean joined;
    private boolean joinFailed;

    GpuCall(CallProgram program, CallTimer timer) {
      this.program = program;
      this.clock = new GpuCallTimer(device, timer);
      // A wait is timed by the host or by the GPU, never by both.
      this.queuing = new HostCall(this::queueOnStream, world, program.blocksHost() ? timer : null);
    }

    @Override
    public void run() {
      queuing.run();
    }

    @Override
    public void await() {
      reporter.accept(this::joinOrThrow);
    }

    private void joinOrThrow() {
      startClock();
      try {
        queuing.await();
      } finally {
        joinNow();
      }
      if (joinFailed) {
        world.checkHealthy();
      }
      world.checkResults();
    }

    @Override
    public void awaitQuietly() {
      queuing.awaitQuietly();
      joinNow();
    }

    @Override
    public boolean isDone() {
      synchronized (GpuCalls.this) {
        if (!joined && hasFinished()) {
          joinThrough(this);
        }
        return joined;
      }
    }

    private void queueOnStream() {
      try (issued) {
        stream.waitFor(issued);
        clock.queue(() -> program.run(program.blocksHost() ? () -> {} : clock::markArrival));
      } finally {
        finished = stream.record();
      }
    }

    private boolean hasFinished() {
      if (!queuing.isDone()) {
        return false;
      }
      Event end = finished;
      try {
        return end == null || end.isDone();
      } catch (RuntimeException e) {
        fail(e);
        return true;
      }
    }

    private void startClock() {
      synchronized (GpuCalls.this) {
        try {
          if (!joined && !program.blocksHost()) {
            clock.startStall();
          }
        } catch (RuntimeException e) {
          fail(e);
        }
      }
    }

    private void joinNow() {
      synchronized (GpuCalls.this) {
        joinThrough(this);
      }
    }

    private void join() {
      joined = true;
      try (program;
          clock) {
        Event end = finished;
        if (end != null) {
          keepAsLastJoined(end);
          device.waitFor(end);
        }
        clock.report();
      } catch (RuntimeException e) {
        fail(e);
      }
    }

    /** A device that has faulted throws from every call. The call must still release its memory. */
    private void fail(RuntimeException cause) {
      joinFailed = true;
      world.abort(cause);
    }
  }
}
