package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cuda.CudaEvent;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** An {@link Event} of a GPU. It may outlive its device, whose work is all done by then. */
final class StreamEvent implements Event {
  private final Open open;
  private final CudaStream stream;
  private final CudaEvent event;
  private volatile boolean retired;
  private boolean seenDone;

  private StreamEvent(Open open, CudaStream stream) {
    this.open = open;
    this.stream = stream;
    this.event = stream.context().createEvent();
  }

  synchronized void moveToEnd() {
    seenDone = false;
    event.record(stream);
  }

  synchronized void holdBack(CudaStream other) {
    if (!retired) {
      other.waitFor(event);
    }
  }

  @Override
  public synchronized boolean isDone() {
    seenDone = seenDone || retired || event.query();
    return seenDone;
  }

  @Override
  public void synchronize() {
    // Not under the lock, which others need meanwhile.
    try {
      if (!isDone()) {
        event.synchronize();
      }
    } catch (IllegalStateException closed) {
      if (!retired) {
        throw closed;
      }
    }
    open.afterWait.run();
  }

  @Override
  public synchronized void close() {
    if (open.marks.remove(this)) {
      CudaResources.despiteFailure(event::close);
    }
  }

  private synchronized void retire() {
    retired = true;
    close();
  }

  /** The marks of one device that are not closed yet. */
  static final class Open implements AutoCloseable {
    private final Set<StreamEvent> marks = ConcurrentHashMap.newKeySet();
    private final Runnable afterWait;

    Open(Runnable afterWait) {
      this.afterWait = afterWait;
    }

    StreamEvent record(CudaStream stream) {
      var mark = new StreamEvent(this, stream);
      marks.add(mark);
      mark.moveToEnd();
      return mark;
    }

    /** Only for when the device's streams are idle. */
    @Override
    public void close() {
      marks.forEach(StreamEvent::retire);
    }
  }
}
