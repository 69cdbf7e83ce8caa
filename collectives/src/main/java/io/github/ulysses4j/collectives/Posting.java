package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayDeque;
import java.util.BitSet;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * The round that a rank is running now, as its peers see it. Each view waits in the mailbox for its
 * peer until it is matched, and is then copied by the receiving rank. Ranks here are world ranks.
 * The {@link ThreadWorld}'s lock guards all of it.
 */
final class Posting {
  /** A matched send and receive. */
  record Copy(Posting sender, Tensor source, Tensor target) {}

  /** The views for one peer that are not matched yet, oldest first. */
  record Mailbox(Queue<Tensor> sends, Queue<Tensor> receives) {
    Mailbox() {
      this(new ArrayDeque<>(1), new ArrayDeque<>(1));
    }

    boolean isEmpty() {
      return sends.isEmpty() && receives.isEmpty();
    }
  }

  final Group group;
  final int rank;
  final Round round;

  private final Map<Integer, Mailbox> mailboxes = new TreeMap<>();
  private final Queue<Copy> copies = new ArrayDeque<>();
  private final BitSet awaited = new BitSet();
  private final long postedAt = System.nanoTime();
  private long completeAt = postedAt;
  private int unfinishedViews;
  private int readers;

  Posting(Group group, int rankInGroup, Round round) {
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
  void accept(Posting sender) {
    Queue<Tensor> sources = sender.mailbox(rank).sends();
    Queue<Tensor> targets = mailbox(sender.rank).receives();
    while (!sources.isEmpty() && !targets.isEmpty()) {
      copies.add(new Copy(sender, sources.remove(), targets.remove()));
    }
  }

  /** Takes a copy to make, if there is one. Its sender must stay until {@link #endCopy}. */
  @Nullable Copy beginCopy() {
    Copy copy = copies.poll();
    if (copy != null) {
      copy.sender().readers++;
    }
    return copy;
  }

  void endCopy(Copy copy, boolean succeeded) {
    copy.sender().readers--;
    if (succeeded) {
      copy.sender().unfinishedViews--;
      unfinishedViews--;
    }
  }

  boolean isBeingRead() {
    return readers > 0;
  }

  boolean isFinished() {
    return unfinishedViews == 0 && awaited.isEmpty();
  }

  /** Returns the call, and its group unless that is the world. */
  String describe() {
    return round.call() + group.where();
  }
}
