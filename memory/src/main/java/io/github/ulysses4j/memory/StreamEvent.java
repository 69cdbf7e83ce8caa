package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cuda.CudaEvent;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** An {@link Event} on a GPU's stream. It may outlive its device, and then counts as done. */
final class StreamEvent implements Event {
  private final Registry registry;
  private final CudaStream stream;
  private final CudaEvent event;
  private volatile boolean deviceClosed;
  private boolean seenDone;

  private StreamEvent(Registry registry, CudaStream stream) {
    this.registry = registry;
    this.stream = stream;
    this.event = stream.context().createEvent();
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
    registry.afterWait.run();
  }

  @Override
  public synchronized void close() {
    if (registry.events.remove(this)) {
      CudaResources.ignoringFailure(event::close);
    }
  }

  private synchronized void closeWithDevice() {
    deviceClosed = true;
    close();
  }

  /** The events of one device that are still open. */
  static final class Registry implements AutoCloseable {
    private final Set<StreamEvent> events = ConcurrentHashMap.newKeySet();
    private final Runnable afterWait;

    Registry(Runnable afterWait) {
      this.afterWait = afterWait;
    }

    StreamEvent record(CudaStream stream) {
      var recorded = new StreamEvent(this, stream);
      events.add(recorded);
      recorded.recordNow();
      return recorded;
    }

    /** Marks every event as done, and destroys it. The device's streams must be idle. */
    @Override
    public void close() {
      events.forEach(StreamEvent::closeWithDevice);
    }
  }
}
