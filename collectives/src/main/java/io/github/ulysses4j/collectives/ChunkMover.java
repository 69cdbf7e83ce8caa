package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.PeerTransfers.Flow;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Deque;
import java.util.Queue;

/**
 * Moves the flows of one {@link LinkRound}, a piece at a time. Each piece has a lease of its own,
 * so its memory stays out of the pool for as long as the link has it, even after the round fails.
 */
final class ChunkMover {
  /** Enough to keep a link busy while the next piece is packed. */
  private static final int MOST_PIECES_OUT = 4;

  private final Tensor block;
  private final Deque<MemorySegment> sendSlots;
  private final Deque<MemorySegment> receiveSlots;
  private final WorldHealth health;
  private final Heartbeat pulse;

  ChunkMover(StagingSlots staging, Tensor block, WorldHealth health, Heartbeat pulse) {
    this.block = block;
    this.sendSlots = staging.sends().cutFrom(block.segment(), 0);
    this.receiveSlots = staging.receives().cutFrom(block.segment(), staging.sends().totalBytes());
    this.health = health;
    this.pulse = pulse;
  }

  /** Sends the next piece to this peer, and returns false if there is none or no room for it. */
  boolean sendNext(PeerTransfers pairing) {
    Flow flow = pairing.outgoing.peek();
    if (flow == null || pairing.piecesOut == MOST_PIECES_OUT || !hasRoom(flow, sendSlots)) {
      return false;
    }
    long length = Math.min(flow.nextRun(), pairing.channel.longestPiece());
    Piece piece = take(pairing.outgoing, length, sendSlots);
    if (!flow.bytes.isDirect()) {
      flow.bytes.pack(piece.offset(), piece.bytes());
    }
    Tensor.Lease lease = lease(flow);
    pairing.piecesOut++;
    pairing.channel.sendPiece(
        piece.bytes(),
        lease::close,
        () -> {
          pairing.piecesOut--;
          piece.freeSlot().run();
          pulse.countMove();
        });
    return true;
  }

  /** Receives the piece that this peer has announced, if there is one and room for it. */
  void receiveNext(PeerTransfers pairing) {
    int length = pairing.channel.announcedBytes();
    if (length == 0) {
      return;
    }
    Flow flow = pairing.incoming.peek();
    if (flow == null || length > flow.nextRun()) {
      throw new IllegalStateException(
          "Rank %d sent %d bytes that no view expects. A link must keep its messages in order."
              .formatted(pairing.channel.peer(), length));
    }
    if (!hasRoom(flow, receiveSlots)) {
      return;
    }
    Piece piece = take(pairing.incoming, length, receiveSlots);
    Tensor.Lease lease = lease(flow);
    pairing.piecesIn++;
    pairing.channel.receivePiece(
        piece.bytes(),
        lease::close,
        () -> {
          pairing.piecesIn--;
          if (!flow.bytes.isDirect() && !health.hasFailed()) {
            flow.bytes.unpack(piece.offset(), piece.bytes());
          }
          piece.freeSlot().run();
          pulse.countMove();
        });
  }

  private record Piece(long offset, MemorySegment bytes, Runnable freeSlot) {}

  private static Piece take(Queue<Flow> flows, long length, Deque<MemorySegment> slots) {
    Flow flow = flows.element();
    long offset = flow.offset;
    flow.offset += length;
    if (flow.offset == flow.bytes.length()) {
      flows.remove();
    }
    if (flow.bytes.isDirect()) {
      return new Piece(offset, flow.bytes.slice(offset, length), () -> {});
    }
    MemorySegment slot = slots.pop();
    return new Piece(offset, slot.asSlice(0, length), () -> slots.push(slot));
  }

  private static boolean hasRoom(Flow flow, Deque<MemorySegment> slots) {
    return flow.bytes.isDirect() || !slots.isEmpty();
  }

  private Tensor.Lease lease(Flow flow) {
    return (flow.bytes.isDirect() ? flow.bytes.view() : block).retain();
  }
}
