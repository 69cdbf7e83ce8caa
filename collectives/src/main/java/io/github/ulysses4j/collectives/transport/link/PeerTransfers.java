package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.Round;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/**
 * The sends and receives of one {@link LinkRound} with one peer. Each view waits until it is
 * matched with a view that the peer has offered, and can then move. The peer matches the same two
 * lists in the same way, so neither side needs an answer.
 */
final class PeerTransfers {
  final PeerChannel channel;
  final Queue<ViewBytes> sends = new ArrayDeque<>();
  final Queue<ViewBytes> receives = new ArrayDeque<>();
  final Queue<ViewBytes> outgoing = new ArrayDeque<>();
  final Queue<ViewBytes> incoming = new ArrayDeque<>();
  int chunksSending;
  int chunksReceiving;

  /** The peer's fingerprint, once the peer has arrived at a collective. */
  @Nullable Fingerprint fingerprint;

  PeerTransfers(PeerChannel channel) {
    this.channel = channel;
  }

  ControlMessage.Offer offer(long group, Round.Kind kind, Fingerprint own) {
    return new ControlMessage.Offer(group, kind, own, describe(sends), describe(receives));
  }

  /** Matches this rank's views with the offer's, until a list ends or two views differ. */
  void match(ControlMessage.Offer offer) {
    match(sends, offer.receives(), outgoing);
    match(receives, offer.sends(), incoming);
  }

  boolean isMatched() {
    return sends.isEmpty() && receives.isEmpty();
  }

  boolean hasChunksInFlight() {
    return chunksSending + chunksReceiving > 0;
  }

  boolean hasMovedAll() {
    return outgoing.isEmpty() && incoming.isEmpty() && !hasChunksInFlight();
  }

  private static void match(
      Queue<ViewBytes> own, Queue<ControlMessage.View> theirs, Queue<ViewBytes> views) {
    while (!own.isEmpty()
        && !theirs.isEmpty()
        && own.element().view.toString().equals(theirs.element().text())) {
      ViewBytes bytes = own.remove();
      bytes.peersRunBytes = theirs.remove().runBytes();
      if (bytes.view.byteSize() > 0) {
        views.add(bytes);
      }
    }
  }

  private static Queue<ControlMessage.View> describe(Collection<ViewBytes> views) {
    return new ArrayDeque<>(views.stream().map(ViewBytes::describe).toList());
  }
}
