package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.FingerprintCheck;
import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.MismatchChecker.Mismatch;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.StallMessages;
import io.github.ulysses4j.collectives.transport.Transfer;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import io.github.ulysses4j.memory.Tensor;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One round over a {@link Link}. The rank offers its views to each peer, matches them with the
 * peers' offers, and moves what matches; a collective sends nothing until all fingerprints agree.
 *
 * <p>The communication thread makes it and waits for it, and the {@link LinkWorld}'s thread runs
 * it. Ranks in its fields are world ranks.
 */
final class LinkRound {
  private final int rank;
  private final long groupId;
  private final Round.Kind kind;
  final String call;
  private final @Nullable FingerprintCheck fingerprints;

  /** In the order of the group's ranks. */
  private final List<PeerTransfers> peers;

  /** The same peers, starting after this rank, so that all ranks do not send to one peer first. */
  private final List<PeerTransfers> staggered;

  private final ChunkMover chunks;
  private final WorldHealth health;
  private final Runnable onArrival;
  private final CountDownLatch ended = new CountDownLatch(1);
  private final long begunAt = System.nanoTime();
  private volatile long waitedNanos = -1;
  private boolean agreed;

  /** Whether the round has ended with all of its views moved. */
  volatile boolean succeeded;

  LinkRound(LinkWorld world, GroupMembers group, Round round, Tensor block, Runnable onArrival) {
    this.rank = world.rank;
    this.groupId = Fingerprint.hash(group.name());
    this.kind = round.kind();
    this.call = Fingerprint.callText(group.describe(round));
    this.health = world.health;
    this.onArrival = onArrival;
    int self = group.worldRanks().indexOf(rank);
    boolean collective = kind == Round.Kind.COLLECTIVE;
    this.fingerprints = collective ? new FingerprintCheck(group, self, round, 0) : null;
    this.agreed = !collective;

    StagingSlots staging = StagingSlots.of(self, round, ViewBytes::isReachable);
    Map<Integer, PeerTransfers> byPeer = new TreeMap<>();
    for (int peer = 0; peer < group.size(); peer++) {
      if (peer != self) {
        byPeer.put(peer, new PeerTransfers(world.channel(group.worldRank(peer))));
      }
    }
    for (Transfer send : round.sends()) {
      PeerTransfers transfers = byPeer.get(send.peer());
      if (transfers != null) {
        transfers.sends.add(new ViewBytes(send.view(), staging.sends().bytes()));
      }
    }
    for (Transfer receive : round.receives()) {
      PeerTransfers transfers = byPeer.get(receive.peer());
      if (transfers != null) {
        transfers.receives.add(new ViewBytes(receive.view(), staging.receives().bytes()));
      }
    }
    this.peers = byPeer.values().stream().filter(each -> collective || !each.isMatched()).toList();
    this.staggered = new ArrayList<>(peers);
    staggered.sort(
        Comparator.comparingInt(each -> Math.floorMod(each.channel.peer - rank, world.size)));
    this.chunks = new ChunkMover(staging, block, world);
  }

  /** Returns how long this has waited for peers to arrive. Any thread may ask. */
  long peerWaitNanos() {
    long waited = waitedNanos;
    return kind == Round.Kind.FOLLOW_UP ? 0 : waited < 0 ? System.nanoTime() - begunAt : waited;
  }

  /** Returns whether the round has ended within this time. */
  boolean awaitEnd(Duration time) throws InterruptedException {
    return ended.await(time.toNanos(), TimeUnit.NANOSECONDS);
  }

  void end(boolean success) {
    succeeded |= success;
    ended.countDown();
  }

  void offer() {
    for (int i = 0; i < peers.size(); i++) {
      Fingerprint own =
          fingerprints == null ? new Fingerprint(call, "", 0) : fingerprints.outgoing(i);
      peers.get(i).channel.sendControl(peers.get(i).offer(groupId, kind, own));
    }
  }

  /** Does what can be done now, and returns whether the round is complete. */
  boolean advance() {
    if (health.hasFailed()) {
      return false;
    }
    peers.forEach(this::match);
    if (waitedNanos < 0 && peers.stream().noneMatch(this::awaits)) {
      waitedNanos = System.nanoTime() - begunAt;
      onArrival.run();
      agreed = agreed || compareFingerprints();
    }
    if (health.hasFailed()) {
      return false;
    }
    staggered.forEach(chunks::receiveNext);
    for (boolean more = agreed; more; ) {
      more = false;
      for (PeerTransfers transfers : staggered) {
        more |= chunks.sendNext(transfers);
      }
    }
    return agreed && waitedNanos >= 0 && peers.stream().allMatch(PeerTransfers::hasMovedAll);
  }

  boolean hasChunksInFlight() {
    return peers.stream().anyMatch(PeerTransfers::hasChunksInFlight);
  }

  /** Returns whether matched views are still to move. */
  boolean isMoving() {
    return !peers.stream().allMatch(PeerTransfers::hasMovedAll) && agreed;
  }

  /** Returns the peers that have not arrived, or else those that the round is not done with. */
  List<Integer> awaited() {
    return peers.stream()
        .filter(each -> waitedNanos < 0 ? awaits(each) : !agreed || !each.hasMovedAll())
        .map(each -> each.channel.peer)
        .sorted()
        .toList();
  }

  private boolean awaits(PeerTransfers transfers) {
    return fingerprints == null ? !transfers.isMatched() : transfers.fingerprint == null;
  }

  private void match(PeerTransfers transfers) {
    PeerChannel channel = transfers.channel;
    while (awaits(transfers) && !health.hasFailed()) {
      ControlMessage.Offer offer = channel.offers.peek();
      if (offer == null) {
        if (channel.hasLeft(groupId)) {
          health.fail(StallMessages.departure(channel.peer, rank, call));
        }
        return;
      }
      if (offer.group() != groupId || offer.kind() != kind) {
        health.fail(deadlock(channel.peer, offer));
        return;
      }
      transfers.match(offer);
      transfers.fingerprint = offer.fingerprint();
      if (fingerprints != null || (offer.sends().isEmpty() && offer.receives().isEmpty())) {
        channel.offers.remove();
      } else if (!transfers.isMatched()) {
        health.fail(mismatch(transfers, offer));
      }
    }
  }

  /**
   * Returns whether all fingerprints agree. A mismatch between two other ranks does not fail the
   * world here, because those ranks will report it with the details.
   */
  private boolean compareFingerprints() {
    List<Fingerprint> theirs =
        peers.stream().map(each -> Objects.requireNonNull(each.fingerprint)).toList();
    Optional<WorldFailure> difference = Objects.requireNonNull(fingerprints).check(theirs);
    difference
        .filter(failure -> failure.rank() != WorldFailure.UNKNOWN_RANK)
        .ifPresent(health::fail);
    return difference.isEmpty();
  }

  /** Explains why an exchange has unmatched views at both ends. It blames the sender. */
  private WorldFailure mismatch(PeerTransfers transfers, ControlMessage.Offer offer) {
    int peer = transfers.channel.peer;
    if (!transfers.sends.isEmpty() && !offer.receives().isEmpty()) {
      return unequal(rank, transfers.sends.element().describe(), peer, offer.receives().element());
    }
    if (!transfers.receives.isEmpty() && !offer.sends().isEmpty()) {
      return unequal(peer, offer.sends().element(), rank, transfers.receives.element().describe());
    }
    return deadlock(peer, offer);
  }

  private WorldFailure unequal(
      int sender, ControlMessage.View sent, int receiver, ControlMessage.View received) {
    return Mismatch.ofViews(sender, sent.text(), receiver, received.text()).blame(sender, call);
  }

  /**
   * Reports two ranks that wait for each other. If only one is in a collective, it blames the
   * other.
   */
  private WorldFailure deadlock(int peer, ControlMessage.Offer offer) {
    boolean inCollective = kind == Round.Kind.COLLECTIVE;
    boolean alike = inCollective == (offer.kind() == Round.Kind.COLLECTIVE);
    return StallMessages.deadlock(
        alike ? Math.max(rank, peer) : inCollective ? peer : rank,
        "rank %d waits for rank %d in %s; rank %d waits for rank %d in %s"
            .formatted(rank, peer, call, peer, rank, offer.fingerprint().call()));
  }
}
