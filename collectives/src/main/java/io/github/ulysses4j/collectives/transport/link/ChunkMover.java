package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Deque;
import java.util.Queue;

/**
 * Moves the matched views of one {@link LinkRound}, one chunk at a time. Each chunk has a lease of
 * its own, so its memory stays out of the pool for as long as the link uses it, even after the
 * round has failed.
 */
final class ChunkMover {
  /** Enough to keep a link busy while the next chunk is packed. */
  private static final int MAX_CHUNKS_SENDING = 4;

  private final Tensor block;
  private final Deque<MemorySegment> sendSlots;
  private final Deque<MemorySegment> receiveSlots;
  private final LinkWorld world;

  ChunkMover(StagingSlots staging, Tensor block, LinkWorld world) {
    this.block = block;
    this.sendSlots = staging.sends().cutFrom(block.segment(), 0);
    this.receiveSlots = staging.receives().cutFrom(block.segment(), staging.sends().totalBytes());
    this.world = world;
  }

  /** Sends the next chunk to this peer. Returns false if there is none, or no room to send it. */
  boolean sendNext(PeerTransfers peer) {
    ViewBytes next = peer.outgoing.peek();
    if (next == null || peer.chunksSending == MAX_CHUNKS_SENDING || !hasRoom(next, sendSlots)) {
      return false;
    }
    long length = Math.min(next.nextRun(), peer.channel.maxChunkBytes());
    Chunk chunk = take(peer.outgoing, length, sendSlots);
    if (!next.isDirect()) {
      next.pack(chunk.offset(), chunk.bytes());
    }
    Tensor.Lease lease = lease(next);
    peer.chunksSending++;
    peer.channel.sendChunk(
        chunk.bytes(),
        lease::close,
        () -> {
          peer.chunksSending--;
          chunk.freeSlot().run();
          world.heartbeat.countMove();
        });
    return true;
  }

  /** Receives the chunk that this peer has announced, if there is one and there is room for it. */
  void receiveNext(PeerTransfers peer) {
    int length = peer.channel.announcedBytes();
    if (length == 0) {
      return;
    }
    ViewBytes next = peer.incoming.peek();
    if (next == null || length > next.nextRun()) {
      throw new IllegalStateException(
          "Rank %d sent %d bytes that no view expects. A link must keep its messages in order."
              .formatted(peer.channel.peer, length));
    }
    if (!hasRoom(next, receiveSlots)) {
      return;
    }
    Chunk chunk = take(peer.incoming, length, receiveSlots);
    Tensor.Lease lease = lease(next);
    peer.chunksReceiving++;
    peer.channel.receiveChunk(
        chunk.bytes(),
        lease::close,
        () -> {
          peer.chunksReceiving--;
          if (!next.isDirect() && !world.health.hasFailed()) {
            next.unpack(chunk.offset(), chunk.bytes());
          }
          chunk.freeSlot().run();
          world.heartbeat.countMove();
        });
  }

  private record Chunk(long offset, MemorySegment bytes, Runnable freeSlot) {}

  private static Chunk take(Queue<ViewBytes> views, long length, Deque<MemorySegment> slots) {
    ViewBytes next = views.element();
    long offset = next.moved;
    next.moved += length;
    if (next.moved == next.view.byteSize()) {
      views.remove();
    }
    if (next.isDirect()) {
      return new Chunk(offset, next.slice(offset, length), () -> {});
    }
    MemorySegment slot = slots.pop();
    return new Chunk(offset, slot.asSlice(0, length), () -> slots.push(slot));
  }

  private static boolean hasRoom(ViewBytes next, Deque<MemorySegment> slots) {
    return next.isDirect() || !slots.isEmpty();
  }

  private Tensor.Lease lease(ViewBytes next) {
    return (next.isDirect() ? next.view : block).retain();
  }
}
