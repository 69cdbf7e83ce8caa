package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Queue;
import java.util.stream.Collectors;

/** Compares the calls of ranks that have met, and decides whom to name when they differ. */
final class Disagreements {
  private record Mismatch(Posting sender, Posting receiver, String detail) {
    Failure blame(int rank) {
      int other = rank == sender.rank ? receiver.rank : sender.rank;
      return new Failure(
          rank,
          ("Rank %d disagrees with rank %d in %s: %s."
                  + " Each send needs a receive of the same shape and type.")
              .formatted(rank, other, sender.describe(), detail));
    }

    boolean involves(int rank) {
      return sender.rank == rank || receiver.rank == rank;
    }
  }

  private Disagreements() {}

  /** Compares the views that two exchanges are about to match. The sender is named. */
  static Optional<Failure> inExchange(Posting sender, Posting receiver) {
    return firstUnequalView(sender, receiver).map(mismatch -> mismatch.blame(sender.rank));
  }

  /** Compares the whole group's parts in a collective, which are given by world rank. */
  static Optional<Failure> inCollective(Map<Integer, Posting> postings) {
    return inCalls(postings).or(() -> inViews(postings));
  }

  private static Optional<Failure> inCalls(Map<Integer, Posting> postings) {
    Map<String, List<Posting>> byCall =
        postings.values().stream()
            .collect(
                Collectors.groupingBy(
                    posting -> posting.round.call(), LinkedHashMap::new, Collectors.toList()));
    // Of equally common calls the first wins, which is that of the lowest rank.
    List<Posting> majority = Collections.max(byCall.values(), Comparator.comparingInt(List::size));
    Posting usual = majority.getFirst();
    return postings.values().stream()
        .filter(posting -> !posting.round.call().equals(usual.round.call()))
        .findFirst()
        .map(
            odd ->
                new Failure(
                    odd.rank,
                    ("Rank %d called %s, but %s called %s."
                            + " Every rank must make the same calls in the same order.")
                        .formatted(
                            odd.rank,
                            odd.describe(),
                            Stalls.name(majority.stream().map(each -> each.rank).toList()),
                            usual.round.call())));
  }

  /** Names the rank that is at odds with the most peers, and of two such the sender. */
  private static Optional<Failure> inViews(Map<Integer, Posting> postings) {
    List<Mismatch> mismatches = new ArrayList<>();
    for (Posting posting : postings.values()) {
      for (int peer : List.copyOf(posting.peers())) {
        Posting other = Objects.requireNonNull(postings.get(peer));
        if (!posting.mailbox(peer).sends().isEmpty()) {
          compare(posting, other).ifPresent(mismatches::add);
        }
        // A receive that no send answers would be missed from the sender's side.
        if (other.mailbox(posting.rank).sends().isEmpty()) {
          compare(other, posting).ifPresent(mismatches::add);
        }
      }
    }
    Map<Integer, Integer> involved = new HashMap<>();
    Map<Integer, Integer> sent = new HashMap<>();
    for (Mismatch mismatch : mismatches) {
      involved.merge(mismatch.sender.rank, 1, Integer::sum);
      involved.merge(mismatch.receiver.rank, 1, Integer::sum);
      sent.merge(mismatch.sender.rank, 1, Integer::sum);
    }
    return involved.keySet().stream()
        .max(
            Comparator.<Integer>comparingInt(involved::get)
                .thenComparingInt(rank -> sent.getOrDefault(rank, 0))
                .thenComparingInt(rank -> rank))
        .flatMap(
            rank ->
                mismatches.stream()
                    .filter(mismatch -> mismatch.involves(rank))
                    .findFirst()
                    .map(mismatch -> mismatch.blame(rank)));
  }

  private static Optional<Mismatch> compare(Posting sender, Posting receiver) {
    int sends = sender.mailbox(receiver.rank).sends().size();
    int receives = receiver.mailbox(sender.rank).receives().size();
    if (sends == receives) {
      return firstUnequalView(sender, receiver);
    }
    String detail =
        "rank %d sends %d views, but rank %d receives %d"
            .formatted(sender.rank, sends, receiver.rank, receives);
    return Optional.of(new Mismatch(sender, receiver, detail));
  }

  private static Optional<Mismatch> firstUnequalView(Posting sender, Posting receiver) {
    Queue<Tensor> sends = sender.mailbox(receiver.rank).sends();
    Iterator<Tensor> receives = receiver.mailbox(sender.rank).receives().iterator();
    for (Tensor sent : sends) {
      if (!receives.hasNext()) {
        break;
      }
      Tensor received = receives.next();
      if (!Views.match(sent, received)) {
        String detail =
            "rank %d sends %s, but rank %d receives it as %s"
                .formatted(sender.rank, sent, receiver.rank, received);
        return Optional.of(new Mismatch(sender, receiver, detail));
      }
    }
    return Optional.empty();
  }
}
