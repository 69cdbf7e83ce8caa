package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.transport.WorldHealth;
import io.github.ulysses4j.collectives.transport.link.PeerTransfers.MatchedView;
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
  private final WorldHealth health;
  private final Heartbeat heartbeat;

  ChunkMover(StagingSlots staging, Tensor block, WorldHealth health, Heartbeat heartbeat) {
    this.block = block;
    this.sendSlots = staging.sends().cutFrom(block.segment(), 0);
    this.receiveSlots = staging.receives().cutFrom(block.segment(), staging.sends().totalBytes());
    this.health = health;
    this.heartbeat = heartbeat;
  }

  /** Sends the next chunk to this peer. Returns false if there is none, or no room to send it. */
  boolean sendNext(PeerTransfers peer) {
    MatchedView view = peer.outgoing.peek();
    if (view == null || peer.chunksSending == MAX_CHUNKS_SENDING || !hasRoom(view, sendSlots)) {
      return false;
    }
    long length = Math.min(view.nextRun(), peer.channel.maxChunkBytes());
    Chunk chunk = take(peer.outgoing, length, sendSlots);
    if (!view.bytes.isDirect()) {
      view.bytes.pack(chunk.offset(), chunk.bytes());
    }
    Tensor.Lease lease = lease(view);
    peer.chunksSending++;
    peer.channel.sendChunk(
        chunk.bytes(),
        lease::close,
        () -> {
          peer.chunksSending--;
          chunk.freeSlot().run();
          heartbeat.countMove();
        });
    return true;
  }

  /** Receives the chunk that this peer has announced, if there is one and there is room for it. */
  void receiveNext(PeerTransfers peer) {
    int length = peer.channel.announcedBytes();
    if (length == 0) {
      return;
    }
    MatchedView view = peer.incoming.peek();
    if (view == null || length > view.nextRun()) {
      throw new IllegalStateException(
          "Rank %d sent %d bytes that no view expects. A link must keep its messages in order."
              .formatted(peer.channel.peer(), length));
    }
    if (!hasRoom(view, receiveSlots)) {
      return;
    }
    Chunk chunk = take(peer.incoming, length, receiveSlots);
    Tensor.Lease lease = lease(view);
    peer.chunksReceiving++;
    peer.channel.receiveChunk(
        chunk.bytes(),
        lease::close,
        () -> {
          peer.chunksReceiving--;
          if (!view.bytes.isDirect() && !health.hasFailed()) {
            view.bytes.unpack(chunk.offset(), chunk.bytes());
          }
          chunk.freeSlot().run();
          heartbeat.countMove();
        });
  }

  private record Chunk(long offset, MemorySegment bytes, Runnable freeSlot) {}

  private static Chunk take(Queue<MatchedView> views, long length, Deque<MemorySegment> slots) {
    MatchedView view = views.element();
    long offset = view.offset;
    view.offset += length;
    if (view.offset == view.bytes.length()) {
      views.remove();
    }
    if (view.bytes.isDirect()) {
      return new Chunk(offset, view.bytes.slice(offset, length), () -> {});
    }
    MemorySegment slot = slots.pop();
    return new Chunk(offset, slot.asSlice(0, length), () -> slots.push(slot));
  }

  private static boolean hasRoom(MatchedView view, Deque<MemorySegment> slots) {
    return view.bytes.isDirect() || !slots.isEmpty();
  }

  private Tensor.Lease lease(MatchedView view) {
    return (view.bytes.isDirect() ? view.bytes.view() : block).retain();
  }
}
