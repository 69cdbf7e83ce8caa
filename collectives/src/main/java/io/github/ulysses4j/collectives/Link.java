package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Device;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.CompletionStage;

/**
 * One rank's end of a caller's own transport, for stacks that start and connect their processes
 * themselves. {@link Processes#connect(Device, Link)} builds every collective on it.
 *
 * <p><b>Order.</b> The k-th send to a peer fills that peer's k-th receive from this rank. The send
 * and the receive have the same length, which is never 0, so a link can be either a queue of
 * messages or a stream of bytes. Several sends and receives for one peer may be unfinished at once.
 * A rank never sends to itself.
 *
 * <p><b>Completion.</b> Neither {@link #send} nor {@link #receive} may wait for the peer: a call
 * that lasts for the whole timeout is interrupted, and fails the world. Each returns a stage, which
 * the link completes from any thread once it no longer touches the segment, and exceptionally if
 * the peer is lost. A send may complete as soon as its bytes are buffered, or only when they are
 * received. Segments are native, and any thread may access them.
 *
 * <p>One thread of the communicator makes all calls. The caller owns the link, and may close it or
 * use it for something else once the communicator is closed, unless {@link #cancel} was called.
 */
public interface Link {
  /** Returns this rank's number, from 0. */
  int rank();

  /** Returns the number of ranks. */
  int size();

  /** Starts to send all of a read-only segment. */
  CompletionStage<?> send(int peer, MemorySegment bytes);

  /** Starts to fill all of a segment with the peer's next message. */
  CompletionStage<?> receive(int peer, MemorySegment bytes);

  /** Returns the longest message that this rank may send: at least 64, and by default 8 MiB. */
  default int maxMessageBytes() {
    return 8 << 20;
  }

  /**
   * Called once, after all other calls, if the world ends with unfinished sends or receives, as
   * happens when a peer is lost. The link should stop them and complete their stages, which
   * releases their memory. By default this does nothing, and the link's owner must end them.
   */
  default void cancel() {}
}
