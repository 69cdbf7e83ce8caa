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
import java.util.TreeMap;

/** Compares the calls of ranks that have met, and decides whom to name when they differ. */
final class MismatchChecker {
  private record Mismatch(PostedRound sender, PostedRound receiver, String detail) {
    WorldFailure blame(int rank) {
      int other = rank == sender.rank ? receiver.rank : sender.rank;
      return inViews(rank, other, sender.describe(), detail);
    }

    boolean involves(int rank) {
      return sender.rank == rank || receiver.rank == rank;
    }
  }

  private MismatchChecker() {}

  /** Compares the views that two exchanges are about to match. The sender is named. */
  static Optional<WorldFailure> inExchange(PostedRound sender, PostedRound receiver) {
    return firstUnequalView(sender, receiver).map(mismatch -> mismatch.blame(sender.rank));
  }

  /** Compares the whole group's parts in a collective, which are given by world rank. */
  static Optional<WorldFailure> inCollective(Map<Integer, PostedRound> postings) {
    Map<Integer, String> calls = new TreeMap<>();
    postings.forEach((rank, posting) -> calls.put(rank, posting.describe()));
    return inCalls(calls).or(() -> inViews(postings));
  }

  /** Compares calls in words, which are given in the order of their world ranks. */
  static Optional<WorldFailure> inCalls(Map<Integer, String> calls) {
    Map<String, List<Integer>> byCall = new LinkedHashMap<>();
    calls.forEach((rank, call) -> byCall.computeIfAbsent(call, _ -> new ArrayList<>()).add(rank));
    // Of equally common calls the first wins, which is that of the lowest rank.
    Map.Entry<String, List<Integer>> usual =
        Collections.max(byCall.entrySet(), Comparator.comparingInt(each -> each.getValue().size()));
    return calls.entrySet().stream()
        .filter(each -> !each.getValue().equals(usual.getKey()))
        .findFirst()
        .map(
            odd ->
                new WorldFailure(
                    odd.getKey(),
                    ("Rank %d called %s, but %s called %s."
                            + " Every rank must make the same calls in the same order.")
                        .formatted(
                            odd.getKey(),
                            odd.getValue(),
                            StallMessages.name(usual.getValue()),
                            usual.getKey())));
  }

  static WorldFailure inViews(int rank, int other, String call, String detail) {
    return new WorldFailure(
        rank,
        ("Rank %d disagrees with rank %d in %s: %s."
                + " Each send needs a receive of the same shape and type.")
            .formatted(rank, other, call, detail));
  }

  /** Names the rank that is at odds with the most peers, and of two such the sender. */
  private static Optional<WorldFailure> inViews(Map<Integer, PostedRound> postings) {
    List<Mismatch> mismatches = new ArrayList<>();
    for (PostedRound posting : postings.values()) {
      for (int peer : List.copyOf(posting.peers())) {
        PostedRound other = Objects.requireNonNull(postings.get(peer));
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

  private static Optional<Mismatch> compare(PostedRound sender, PostedRound receiver) {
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

  private static Optional<Mismatch> firstUnequalView(PostedRound sender, PostedRound receiver) {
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
