package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.collectives.transport.StallMessages;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Queue;
import java.util.StringJoiner;

/**
 * Explains why a thread's round cannot finish. A rank runs one round at a time, so a round that
 * awaits a peer also awaits every rank that the peer's current round awaits. A cycle of such waits
 * never ends. The map {@code current} holds the round that each world rank has posted.
 */
final class DeadlockDetector {
  private DeadlockDetector() {}

  /** Looks for a cycle through the newest round. Any other cycle would have been found earlier. */
  static Optional<WorldFailure> findCycle(PostedRound newest, Map<Integer, PostedRound> current) {
    Map<Integer, PostedRound> awaitedBy = waitsFrom(newest, current);
    PostedRound last = awaitedBy.get(newest.rank);
    if (last == null) {
      return Optional.empty();
    }
    List<PostedRound> cycle = new ArrayList<>();
    cycle.add(last);
    while (cycle.getFirst().rank != newest.rank) {
      cycle.addFirst(Objects.requireNonNull(awaitedBy.get(cycle.getFirst().rank)));
    }
    PostedRound blamed =
        Collections.min(
            cycle,
            Comparator.<PostedRound>comparingInt(DeadlockDetector::ranksInSameCall)
                .thenComparingInt(each -> -each.rank));
    Collections.rotate(cycle, -cycle.indexOf(blamed));
    var waits = new StringJoiner("; ");
    for (int i = 0; i < cycle.size(); i++) {
      PostedRound posted = cycle.get(i);
      int next = cycle.get((i + 1) % cycle.size()).rank;
      waits.add("rank %d waits for rank %d in %s".formatted(posted.rank, next, posted.describe()));
    }
    return Optional.of(StallMessages.deadlock(blamed.rank, waits.toString()));
  }

  /** Blames the ranks at the ends of the chains of waits, and not the ranks that wait for those. */
  static WorldFailure timeout(
      PostedRound waiting, Map<Integer, PostedRound> current, Duration timeout) {
    List<Integer> absent =
        waitsFrom(waiting, current).keySet().stream()
            .filter(rank -> !current.containsKey(rank) || current.get(rank).awaited.isEmpty())
            .sorted()
            .toList();
    String reason =
        "%s never arrived, and no rank showed a sign of work for %s s"
            .formatted(StallMessages.listRanks(absent), StallMessages.seconds(timeout));
    return StallMessages.timeout(absent.getFirst(), waiting.rank, waiting.describe(), reason);
  }

  /** Returns how many ranks wait in this round's collective. In a cycle, the fewest are blamed. */
  private static int ranksInSameCall(PostedRound posted) {
    return posted.round.isGroupWide() ? posted.meeting.arrived.size() : 0;
  }

  /** Maps each rank that the round awaits, directly or not, to a round that awaits it directly. */
  private static Map<Integer, PostedRound> waitsFrom(
      PostedRound start, Map<Integer, PostedRound> current) {
    Map<Integer, PostedRound> awaitedBy = new HashMap<>();
    Queue<PostedRound> frontier = new ArrayDeque<>(List.of(start));
    while (!frontier.isEmpty()) {
      PostedRound posted = frontier.remove();
      for (int peer : posted.awaited.stream().toArray()) {
        if (awaitedBy.putIfAbsent(peer, posted) == null && current.containsKey(peer)) {
          frontier.add(current.get(peer));
        }
      }
    }
    return awaitedBy;
  }
}
