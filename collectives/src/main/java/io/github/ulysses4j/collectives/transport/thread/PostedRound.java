package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.MismatchChecker;
import io.github.ulysses4j.collectives.transport.MismatchChecker.Mismatch;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.Transfer;
import io.github.ulysses4j.memory.Tensor;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * The round that a thread is running now, as its peers see it. Each view waits in the mailbox for
 * its peer until it is matched with a view of that peer. Matches are then moved in batches. Ranks
 * here are world ranks. The lock of the {@link ThreadWorld} guards all of this state.
 */
final class PostedRound {
  /** A send and the receive that it lands in. */
  record MatchedViews(PostedRound sender, Tensor source, PostedRound receiver, Tensor target) {}

  /** The views for one peer that are not matched yet, oldest first. */
  record Mailbox(Queue<Tensor> sends, Queue<Tensor> receives) {
    Mailbox() {
      this(new ArrayDeque<>(1), new ArrayDeque<>(1));
    }

    boolean isEmpty() {
      return sends.isEmpty() && receives.isEmpty();
    }
  }

  /**
   * How long matched views wait for the other views of their rounds, when both ends must launch. A
   * ring step that left in several batches would use its links one after another. The wait has a
   * limit because the missing peer may itself be waiting for one of the matched views.
   */
  static final long LINGER_NANOS = Duration.ofMillis(20).toNanos();

  final GroupMeeting meeting;
  final int rank;
  final Round round;
  final StreamFence fence;

  /** The peers that must post another round before this one can finish. */
  final BitSet awaited = new BitSet();

  private final Map<Integer, Mailbox> mailboxes = new TreeMap<>();
  private final List<MatchedViews> unbatched = new ArrayList<>();
  private final Queue<List<MatchedViews>> batches = new ArrayDeque<>();
  private final long postedAt = System.nanoTime();
  private long completeAt = postedAt;
  private long unbatchedSince;
  private int unfinishedViews;
  private int readers;

  PostedRound(GroupMeeting meeting, int rank, Round round, StreamFence fence) {
    this.meeting = meeting;
    this.rank = rank;
    this.round = round;
    this.fence = fence;
    GroupMembers group = meeting.members;
    for (Transfer send : round.sends()) {
      mailbox(group.worldRank(send.peer())).sends().add(send.view());
    }
    for (Transfer receive : round.receives()) {
      mailbox(group.worldRank(receive.peer())).receives().add(receive.view());
    }
    unfinishedViews = round.sends().size() + round.receives().size();
    if (round.isGroupWide()) {
      group.worldRanks().forEach(awaited::set);
    } else {
      peers().forEach(awaited::set);
    }
  }

  Set<Integer> peers() {
    return mailboxes.keySet();
  }

  Mailbox mailbox(int peer) {
    return mailboxes.computeIfAbsent(peer, _ -> new Mailbox());
  }

  void markArrived(int peer) {
    if (awaited.get(peer)) {
      awaited.clear(peer);
      if (awaited.isEmpty()) {
        completeAt = System.nanoTime();
      }
    }
  }

  /** Returns how long this has waited for peers to arrive. */
  long peerWaitNanos() {
    if (round.kind() == Round.Kind.FOLLOW_UP) {
      return 0;
    }
    return (awaited.isEmpty() ? completeAt : System.nanoTime()) - postedAt;
  }

  /** Compares this round's sends with the receives that they would match, as far as both go. */
  Optional<Mismatch> firstMismatchedSend(PostedRound receiver) {
    Iterator<Tensor> sends = mailbox(receiver.rank).sends().iterator();
    Iterator<Tensor> receives = receiver.mailbox(rank).receives().iterator();
    while (sends.hasNext() && receives.hasNext()) {
      Tensor sent = sends.next();
      Tensor received = receives.next();
      if (!MismatchChecker.viewsMatch(sent, received)) {
        return Optional.of(Mismatch.ofViews(rank, sent, receiver.rank, received));
      }
    }
    return Optional.empty();
  }

  /** Matches the sender's views for this rank with this rank's receives, as far as both go. */
  void accept(PostedRound sender) {
    Queue<Tensor> sources = sender.mailbox(rank).sends();
    Queue<Tensor> targets = mailbox(sender.rank).receives();
    while (!sources.isEmpty() && !targets.isEmpty()) {
      var match = new MatchedViews(sender, sources.remove(), this, targets.remove());
      addUnbatched(match);
      if (sender != this) {
        sender.addUnbatched(match);
      }
    }
  }

  /** Returns this round, and all rounds that are linked to it by matches that have no batch yet. */
  List<PostedRound> linkedRounds() {
    List<PostedRound> linked = new ArrayList<>(List.of(this));
    var seen = new BitSet();
    seen.set(rank);
    for (int i = 0; i < linked.size(); i++) {
      for (MatchedViews match : linked.get(i).unbatched) {
        PostedRound other = match.sender() == linked.get(i) ? match.receiver() : match.sender();
        if (!seen.get(other.rank)) {
          seen.set(other.rank);
          linked.add(other);
        }
      }
    }
    return linked;
  }

  /** Returns whether these rounds await a rank outside them, which could still add a match. */
  static boolean awaitOutsider(List<PostedRound> linked) {
    var outsiders = new BitSet();
    linked.forEach(posted -> outsiders.or(posted.awaited));
    linked.forEach(posted -> outsiders.clear(posted.rank));
    return !outsiders.isEmpty();
  }

  /** Returns how much longer the matches without a batch may wait for more matches. */
  long lingerNanos() {
    return unbatched.isEmpty()
        ? Long.MAX_VALUE
        : LINGER_NANOS - (System.nanoTime() - unbatchedSince);
  }

  /** Turns the waiting matches into a batch, which has this rank's sends if {@code withSends}. */
  void closeBatch(boolean withSends) {
    List<MatchedViews> batch =
        unbatched.stream().filter(match -> withSends || match.receiver() == this).toList();
    unbatched.clear();
    if (!batch.isEmpty()) {
      batches.add(batch);
    }
  }

  /** Takes the next batch, if any. The senders' rounds cannot end before {@link #endBatch}. */
  @Nullable List<MatchedViews> beginBatch() {
    List<MatchedViews> batch = batches.poll();
    if (batch != null) {
      incoming(batch).forEach(match -> match.sender().readers++);
    }
    return batch;
  }

  void endBatch(List<MatchedViews> batch, boolean succeeded) {
    for (MatchedViews match : incoming(batch)) {
      match.sender().readers--;
      if (succeeded) {
        match.sender().unfinishedViews--;
        unfinishedViews--;
      }
    }
  }

  List<MatchedViews> incoming(List<MatchedViews> batch) {
    return batch.stream().filter(match -> match.receiver() == this).toList();
  }

  private void addUnbatched(MatchedViews match) {
    if (unbatched.isEmpty()) {
      unbatchedSince = System.nanoTime();
    }
    unbatched.add(match);
  }

  boolean isBeingRead() {
    return readers > 0;
  }

  boolean isFinished() {
    return unfinishedViews == 0 && awaited.isEmpty() && batches.isEmpty();
  }

  String describe() {
    return meeting.members.describe(round);
  }
}
