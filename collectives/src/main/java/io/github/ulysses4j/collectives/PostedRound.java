package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * The round that a rank is running now, as its peers see it. Each view waits in the mailbox for its
 * peer until it is matched, and then moves in one of the {@link Batches}. Ranks here are world
 * ranks. The {@link ThreadWorld}'s lock guards all of it.
 */
final class PostedRound {
  /** The views for one peer that are not matched yet, oldest first. */
  record Mailbox(Queue<Tensor> sends, Queue<Tensor> receives) {
    Mailbox() {
      this(new ArrayDeque<>(1), new ArrayDeque<>(1));
    }

    boolean isEmpty() {
      return sends.isEmpty() && receives.isEmpty();
    }
  }

  final GroupMembers group;
  final int rank;
  final Round round;
  final StreamFence handover;

  private final Map<Integer, Mailbox> mailboxes = new TreeMap<>();
  private final List<MatchedViews> unbatched = new ArrayList<>();
  private final Queue<List<MatchedViews>> batches = new ArrayDeque<>();
  private final BitSet awaited = new BitSet();
  private final long postedAt = System.nanoTime();
  private long completeAt = postedAt;
  private long unbatchedSince;
  private int unfinishedViews;
  private int readers;

  PostedRound(GroupMembers group, int rankInGroup, Round round, StreamFence handover) {
    this.handover = handover;
    this.group = group;
    this.rank = group.worldRank(rankInGroup);
    this.round = round;
    for (Transfer send : round.sends()) {
      mailbox(group.worldRank(send.peer())).sends().add(send.view());
    }
    for (Transfer receive : round.receives()) {
      mailbox(group.worldRank(receive.peer())).receives().add(receive.view());
    }
    unfinishedViews = round.sends().size() + round.receives().size();
    if (round.isGroupWide()) {
      for (int member = 0; member < group.size(); member++) {
        awaited.set(group.worldRank(member));
      }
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

  /** Returns whether this cannot finish until the peer has posted another round. */
  boolean awaits(int peer) {
    return awaited.get(peer);
  }

  int[] awaited() {
    return awaited.stream().toArray();
  }

  int awaitedCount() {
    return awaited.cardinality();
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

  /** Returns the matches of this round, as sender or receiver, that are in no batch yet. */
  List<MatchedViews> unbatched() {
    return unbatched;
  }

  /** Returns how much longer those may wait for more. */
  long lingerNanos() {
    return unbatched.isEmpty()
        ? Long.MAX_VALUE
        : Batches.LINGER_NANOS - (System.nanoTime() - unbatchedSince);
  }

  /** Makes a batch of them. A sender takes part only if the carrier needs both ends. */
  void closeBatch(boolean withSends) {
    List<MatchedViews> batch =
        unbatched.stream().filter(match -> withSends || match.receiver() == this).toList();
    unbatched.clear();
    if (!batch.isEmpty()) {
      batches.add(batch);
    }
  }

  /** Takes a batch to move, if there is one. Its senders must stay until {@link #endBatch}. */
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

  /** Returns the call, and its group unless that is the world. */
  String describe() {
    return round.call() + group.where();
  }
}
