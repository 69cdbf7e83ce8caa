package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * The protocol with one peer over a {@link Link}. Each side sends a {@link MessageHeader} and then
 * its body, again and again, until a {@link ControlMessage.Goodbye}. Payload is sent only for a
 * view that the peer has offered to receive. So payload never blocks the channel for long, and news
 * of a failure always gets through.
 *
 * <p>Only the thread of its {@link LinkWorld} uses it.
 */
final class PeerChannel {

  /** Bounds how long a control message waits behind a chunk. */
  private static final int MAX_CHUNK_BYTES = 8 << 20;

  private static final int MAX_MESSAGES_PER_CHUNK = 64;

  private final LinkWorld world;
  final int peer;

  /** The peer's offers that are not yet matched in full. */
  final Queue<ControlMessage.Offer> offers = new ArrayDeque<>();

  private @Nullable MessageHeader announced;
  private @Nullable MemorySegment discarded;
  private int moving;
  private int sending;
  private boolean sentGoodbye;
  private boolean receivedGoodbye;
  private boolean broken;

  PeerChannel(LinkWorld world, int peer) {
    this.world = world;
    this.peer = peer;
  }

  /** Returns whether the peer has closed its world or this group, after all of its offers. */
  boolean hasLeft(long group) {
    return receivedGoodbye || world.closedSplits.hasLeft(group, peer);
  }

  boolean isOpen() {
    return !receivedGoodbye && !broken;
  }

  /** Returns whether this channel has nothing left on the link, and will add nothing. */
  boolean hasEnded() {
    return (broken || (sentGoodbye && receivedGoodbye)) && moving == 0;
  }

  /** Returns the longest chunk to send. It is a whole number of elements of any type. */
  long maxChunkBytes() {
    return Math.min(MAX_CHUNK_BYTES, (long) MAX_MESSAGES_PER_CHUNK * world.maxMessageBytes);
  }

  void receiveHeader() {
    MemorySegment buffer = world.buffers.take(MessageHeader.BYTES);
    Runnable reader = () -> handle(MessageHeader.readFrom(buffer));
    move(false, buffer, MessageHeader.BYTES, () -> {}, () -> read(buffer, reader));
  }

  /** Sends a heartbeat, unless another message is on its way already. */
  void sendHeartbeat() {
    if (!sentGoodbye && sending == 0) {
      sendHeader(false, 0);
    }
  }

  void sendControl(ControlMessage message) {
    if (sentGoodbye) {
      return;
    }
    sentGoodbye = message instanceof ControlMessage.Goodbye;
    byte[] bytes = message.toBytes();
    MemorySegment buffer = world.buffers.take(bytes.length);
    buffer.copyFrom(MemorySegment.ofArray(bytes));
    sendHeader(false, bytes.length);
    send(buffer.asSlice(0, bytes.length), () -> {}, () -> world.buffers.giveBack(buffer));
  }

  /** See {@link #move} for the two actions. */
  void sendChunk(MemorySegment bytes, Runnable release, Runnable onDone) {
    sendHeader(true, Math.toIntExact(bytes.byteSize()));
    send(bytes, release, onDone);
  }

  /** Returns the length of the chunk that a header has announced and that has no receive, or 0. */
  int announcedBytes() {
    return announced == null ? 0 : announced.length();
  }

  /** Receives the announced chunk. See {@link #move} for the two actions. */
  void receiveChunk(MemorySegment bytes, Runnable release, Runnable onDone) {
    int maxMessageBytes = Objects.requireNonNull(announced).maxMessageBytes();
    announced = null;
    move(false, bytes, maxMessageBytes, release, onDone);
    receiveHeader();
  }

  /** After a failure, receives and drops the announced chunk, to reach the messages behind it. */
  void discardAnnounced() {
    int length = announcedBytes();
    if (length > 0) {
      if (discarded == null || discarded.byteSize() < length) {
        discarded = world.buffers.take(length);
      }
      receiveChunk(discarded.asSlice(0, length), () -> {}, () -> {});
    }
  }

  private void handle(MessageHeader header) {
    world.heartbeat.onHeader(peer, header);
    if (header.length() == 0) {
      receiveHeader();
    } else if (header.payload()) {
      announced = header;
    } else {
      MemorySegment buffer = world.buffers.take(header.length());
      MemorySegment body = buffer.asSlice(0, header.length());
      Runnable reader = () -> handle(ControlMessage.readFrom(body.asByteBuffer()));
      move(false, body, header.maxMessageBytes(), () -> {}, () -> read(buffer, reader));
    }
  }

  private void handle(ControlMessage message) {
    switch (message) {
      case ControlMessage.Offer offer -> offers.add(offer);
      case ControlMessage.SplitClosed closed -> world.closedSplits.add(closed, peer);
      case ControlMessage.Goodbye goodbye -> {
        receivedGoodbye = true;
        if (goodbye.failure() != null) {
          world.health.fail(goodbye.failure());
        }
        // Our own goodbye completes the receive that the peer has posted.
        sendControl(new ControlMessage.Goodbye(world.health.failure()));
        return;
      }
    }
    receiveHeader();
  }

  private void read(MemorySegment buffer, Runnable reader) {
    try {
      if (!broken) {
        reader.run();
      }
    } catch (RuntimeException e) {
      markBroken(false, e);
    }
    world.buffers.giveBack(buffer);
  }

  private void sendHeader(boolean payload, int length) {
    MemorySegment buffer = world.buffers.take(MessageHeader.BYTES);
    world.heartbeat.header(payload, length, world.maxMessageBytes).writeTo(buffer);
    send(buffer, () -> {}, () -> world.buffers.giveBack(buffer));
  }

  private void send(MemorySegment bytes, Runnable release, Runnable onDone) {
    move(true, bytes.asReadOnly(), world.maxMessageBytes, release, onDone);
  }

  /**
   * Hands the bytes to the link, as messages of at most {@code maxMessageBytes}.
   *
   * @param release run on any thread once the link no longer uses the bytes, even after the world
   *     has ended
   * @param onDone run after that, on the world's thread. If the link failed, the world has failed
   *     by then
   */
  private void move(
      boolean out, MemorySegment bytes, int maxMessageBytes, Runnable release, Runnable onDone) {
    long length = bytes.byteSize();
    var unfinished = new AtomicInteger(Math.toIntExact(Math.ceilDiv(length, maxMessageBytes)));
    moving++;
    sending += out ? 1 : 0;
    world.buffers.retain();
    for (long at = 0; at < length; at += maxMessageBytes) {
      var _ =
          start(out, bytes.asSlice(at, Math.min(maxMessageBytes, length - at)))
              .whenComplete(
                  (_, error) -> {
                    if (error != null) {
                      world.loop.post(() -> markBroken(out, error));
                    }
                    if (unfinished.decrementAndGet() == 0) {
                      release.run();
                      world.buffers.release();
                      world.loop.post(() -> finishMove(out, onDone));
                    }
                  });
    }
  }

  private void finishMove(boolean out, Runnable onDone) {
    moving--;
    sending -= out ? 1 : 0;
    onDone.run();
  }

  private CompletionStage<?> start(boolean out, MemorySegment message) {
    try {
      if (broken) {
        return CompletableFuture.completedFuture(null);
      }
      Link link = world.link;
      return Objects.requireNonNull(
          out ? link.send(peer, message) : link.receive(peer, message), "the link's stage");
    } catch (Throwable e) {
      markBroken(out, e);
      return CompletableFuture.completedFuture(null);
    }
  }

  private void markBroken(boolean out, Throwable error) {
    broken = true;
    // A peer that has said goodbye may close its end of the link before our answer is sent.
    if (!(out && receivedGoodbye)) {
      Throwable cause = ThreadSupport.unwrap(error);
      String message = "Rank %d lost its link to rank %d: %s".formatted(world.rank, peer, cause);
      world.health.fail(new WorldFailure(peer, message, cause));
    }
  }
}
