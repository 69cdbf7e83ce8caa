package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.PendingCall.Wait;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import org.jspecify.annotations.Nullable;

/**
 * Puts one world rank's calls in order, across all of its communicators. The world's communicator
 * owns it, and its splits share it. Any thread may use it.
 */
final class CallQueue {
  private final Transport world;
  private final Device device;
  private final CommunicationThread thread;
  private final @Nullable StreamCalls streamCalls;
  private volatile @Nullable Call last;
  private boolean closed;

  CallQueue(Transport world, Device device) {
    this.world = world;
    this.device = device;
    this.thread =
        world.kind().usesNccl()
            ? CommunicationThread.sharedBy(device, world.rank())
            : new CommunicationThread(world.rank(), world.size() == 1);
    this.streamCalls = device instanceof CudaDevice gpu ? new StreamCalls(gpu, world) : null;
  }

  /** Runs the operation after all earlier ones, and then closes it. */
  synchronized Call submit(Operation operation, Tally tally, Wait wait) {
    if (closed) {
      throw new IllegalStateException(
          "Rank %d has closed its world. Keep the world open while its splits are in use."
              .formatted(world.rank()));
    }
    Call call =
        streamCalls == null
            ? new PendingCall(() -> runAndClose(operation), world, tally, wait)
            : streamCalls.begin(operation, tally, wait);
    thread.submit(call::run);
    last = call;
    return call;
  }

  /** Adds to the meters the waits that the GPU has got past. */
  void updateMeters() {
    if (streamCalls != null) {
      streamCalls.readStalls();
    }
  }

  /** Blocks until every call has ended, on the GPU too. A failure is left to the world. */
  void drain() {
    Call newest = last;
    if (newest == null) {
      return;
    }
    newest.awaitQuietly();
    try {
      device.communication().synchronize();
      world.checkResults();
    } catch (RuntimeException e) {
      world.abort(e);
    }
  }

  void close() {
    synchronized (this) {
      closed = true;
    }
    drain();
    last = null;
    thread.release();
    if (streamCalls != null) {
      streamCalls.close();
    }
  }

  private static void runAndClose(Operation operation) {
    try (operation) {
      operation.run(() -> {});
    }
  }
}
