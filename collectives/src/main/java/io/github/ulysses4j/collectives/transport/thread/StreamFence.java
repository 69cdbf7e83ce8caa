package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Event;
import java.util.Collection;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * The GPU events that order one rank's round against the streams of the other threads, which read
 * the rank's views. The rank opens the fence before it posts the round, and closes it once no peer
 * is reading.
 */
final class StreamFence implements AutoCloseable {
  final Device stream;
  private final Runnable onArrival;
  private final Event written;
  private final Queue<Event> reads = new ConcurrentLinkedQueue<>();

  StreamFence(Device stream, Runnable onArrival) {
    this.stream = stream;
    this.onArrival = onArrival;
    this.written = stream.record();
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

  /** Makes this rank's stream wait for its readers. An earlier wait would serialise the copies. */
  @Override
  public void close() {
    try (written) {
      reads.forEach(stream::waitFor);
    } finally {
      reads.forEach(Event::close);
    }
  }
}
