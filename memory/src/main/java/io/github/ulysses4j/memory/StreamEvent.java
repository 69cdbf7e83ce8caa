package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cuda.CudaEvent;
import io.github.ulysses4j.bindings.cuda.CudaStream;

/** An {@link Event} on a GPU's stream. It may outlive its device, and then counts as done. */
final class StreamEvent implements Event {
  private final CudaResources owner;
  private final CudaStream stream;
  private final CudaEvent event;
  private volatile boolean deviceClosed;
  private boolean seenDone;

  private StreamEvent(CudaResources owner, CudaStream stream) {
    this.owner = owner;
    this.stream = stream;
    this.event = stream.context().createEvent();
  }

  static StreamEvent record(CudaResources owner, CudaStream stream) {
    var recorded = new StreamEvent(owner, stream);
    owner.openEvents.add(recorded);
    recorded.recordNow();
    return recorded;
  }

  synchronized void recordNow() {
    seenDone = false;
    event.record(stream);
  }

  synchronized void makeWait(CudaStream other) {
    if (!deviceClosed) {
      other.waitFor(event);
    }
  }

  @Override
  public synchronized boolean isDone() {
    seenDone = seenDone || deviceClosed || event.query();
    return seenDone;
  }

  @Override
  public void synchronize() {
    // Wait without the lock, which other threads need meanwhile.
    try {
      if (!isDone()) {
        event.synchronize();
      }
    } catch (IllegalStateException closed) {
      if (!deviceClosed) {
        throw closed;
      }
    }
    owner.runGuards();
  }

  @Override
  public synchronized void close() {
    if (owner.openEvents.remove(this)) {
      CudaResources.ignoringFailure(event::close);
    }
  }

  /** Marks the event as done, and destroys it. The device's streams must be idle. */
  synchronized void closeWithDevice() {
    deviceClosed = true;
    close();
  }
}
