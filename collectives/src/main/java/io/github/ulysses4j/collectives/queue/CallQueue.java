package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.trace.MeterCounters;
import io.github.ulysses4j.collectives.trace.RankTimeline;
import io.github.ulysses4j.collectives.transport.DataChecks;
import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Runs one rank's calls in the order issued, across all of the rank's communicators. The world's
 * endpoint owns the queue, and the endpoints of splits share it. Any thread may use it.
 */
final class CallQueue {
  private final Transport world;
  private final CommunicationThread thread;
  final RankTimeline timeline;
  final DataChecks dataChecks;
  private final @Nullable GpuCalls gpuCalls;
  private final MemoryInternals.@Nullable WaitGuard guard;
  private volatile @Nullable QueuedCall last;
  private volatile boolean failureReported;
  private boolean closed;

  CallQueue(Transport world, Device device) {
    this.world = world;
    this.dataChecks = new DataChecks(world, device);
    world.watch(dataChecks::failure);
    this.timeline = new RankTimeline(world, device);
    this.thread =
        world.traits.waitsInKernels()
            ? CommunicationThread.sharedBy(device, world.rank)
            : new CommunicationThread(world.rank, world.size == 1);
    this.gpuCalls =
        device instanceof CudaDevice gpu ? new GpuCalls(gpu, world, this::report) : null;
    this.guard =
        (world.traits.waitsInKernels() || world.size > 1) && device instanceof CudaDevice gpu
            ? MemoryInternals.INTERNALS.guardWaits(gpu, () -> report(this::checkResults))
            : null;
  }

  /**
   * Runs a check. If the check throws the world's failure to user code, this remembers that, so
   * that {@link #close} does not report the failure again.
   */
  void report(Runnable check) {
    try {
      check.run();
    } catch (RankFailedException e) {
      if (!thread.isCurrent()) {
        markReported();
      }
      throw e;
    }
  }

  void markReported() {
    failureReported = true;
  }

  /** Runs the program after all earlier ones, and then closes it. */
  synchronized QueuedCall submit(CallProgram program, MeterCounters counters, boolean waitIsIdle) {
    if (closed) {
      throw new IllegalStateException(
          "Rank %d has closed its world. Keep the world open while its splits are in use."
              .formatted(world.rank));
    }
    var timer = new CallTimer(timeline, program, counters, waitIsIdle, timeline.trace());
    QueuedCall call =
        gpuCalls == null
            ? new HostCall(timer::runOnHost, world, timer)
            : gpuCalls.begin(program, timer);
    thread.submit(call::run);
    last = call;
    return call;
  }

  /** Throws if work that was only queued on the GPU is known to have failed. */
  private void checkResults() {
    world.checkResults();
    dataChecks.throwIfViolated();
  }

  /**
   * Blocks until every call has ended, on the GPU too. A failure is recorded as the world's, and is
   * not thrown.
   */
  void drain() {
    QueuedCall newest = last;
    if (newest == null) {
      return;
    }
    newest.awaitQuietly();
    if (gpuCalls == null) {
      return;
    }
    try {
      ThreadSupport.despiteInterrupts(gpuCalls::awaitJoined, world::abort);
      checkResults();
    } catch (RuntimeException e) {
      world.abort(e);
    }
  }

  /** Returns a queued call's failure, unless user code has already seen the world's failure. */
  Optional<RankFailedException> close() {
    synchronized (this) {
      closed = true;
    }
    boolean alreadyReported = failureReported;
    drain();
    last = null;
    thread.release();
    if (guard != null) {
      guard.close();
    }
    if (gpuCalls != null) {
      gpuCalls.close();
    }
    timeline.close();
    try (dataChecks) {
      checkResults();
      return Optional.empty();
    } catch (RankFailedException e) {
      return alreadyReported ? Optional.empty() : Optional.of(e);
    }
  }
}
