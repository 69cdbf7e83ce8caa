package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Event;
import java.util.Collection;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * The events that order one round of a rank against the streams of the threads that read its views.
 * The rank opens it before it posts the round, and closes it once nobody is reading.
 */
final class StreamFence implements AutoCloseable {
  private final Device stream;
  private final Runnable onArrival;
  private final Event written;
  private final Queue<Event> reads = new ConcurrentLinkedQueue<>();

  StreamFence(Device stream, Runnable onArrival) {
    this.stream = stream;
    this.onArrival = onArrival;
    this.written = stream.record();
  }

  Device stream() {
    return stream;
  }

  /** Makes this rank's stream wait until these ranks' views hold what they send. */
  void awaitWrites(Collection<StreamFence> senders) {
    senders.forEach(sender -> stream.waitFor(sender.written));
    onArrival.run();
  }

  /** Tells these ranks that their views are in use until this point of this rank's stream. */
  void announceReads(Collection<StreamFence> senders) {
    senders.forEach(sender -> sender.reads.add(stream.record()));
  }

  /** Only now does the stream wait for its readers, or the ranks would copy one after another. */
  @Override
  public void close() {
    try (written) {
      reads.forEach(stream::waitFor);
    } finally {
      reads.forEach(Event::close);
    }
  }
}
