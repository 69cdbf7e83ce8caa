package io.github.ulysses4j.collectives;

import java.math.BigDecimal;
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
import java.util.stream.Collectors;

/**
 * Explains why a round cannot finish. A rank runs one round at a time, so a round that awaits a
 * peer also awaits all that the peer's current round does; a cycle of such waits never ends.
 */
final class StallMessages {
  private static final int MOST_RANKS_LISTED = 16;

  private StallMessages() {}

  static WorldFailure departure(PostedRound waiting, int departed) {
    return departure(departed, waiting.rank, waiting.describe());
  }

  static WorldFailure departure(int departed, int waiting, String call) {
    return new WorldFailure(
        departed,
        ("Rank %d returned or closed its communicator, but rank %d waits for it in %s."
                + " Every rank must make its calls before it leaves.")
            .formatted(departed, waiting, call));
  }

  /** Looks for a cycle through the newest round; any other was found when it closed. */
  static Optional<WorldFailure> deadlock(PostedRound newest, Map<Integer, PostedRound> current) {
    Map<Integer, PostedRound> awaitedBy = reach(newest, current);
    PostedRound last = awaitedBy.get(newest.rank);
    if (last == null) {
      return Optional.empty();
    }
    List<PostedRound> cycle = new ArrayList<>();
    cycle.add(last);
    while (cycle.getFirst().rank != newest.rank) {
      cycle.addFirst(Objects.requireNonNull(awaitedBy.get(cycle.getFirst().rank)));
    }
    PostedRound odd =
        Collections.min(
            cycle,
            Comparator.<PostedRound>comparingInt(StallMessages::company)
                .thenComparingInt(each -> -each.rank));
    Collections.rotate(cycle, -cycle.indexOf(odd));
    var waits = new StringJoiner("; ");
    for (int i = 0; i < cycle.size(); i++) {
      PostedRound posting = cycle.get(i);
      int next = cycle.get((i + 1) % cycle.size()).rank;
      waits.add(
          "rank %d waits for rank %d in %s".formatted(posting.rank, next, posting.describe()));
    }
    return Optional.of(deadlock(odd.rank, waits.toString()));
  }

  static WorldFailure deadlock(int odd, String waits) {
    return new WorldFailure(
        odd,
        ("Rank %d is in a deadlock: %s. Make calls in the same order on every rank, and put"
                + " sends and receives that depend on each other in one exchange.")
            .formatted(odd, waits));
  }

  /** Names the ranks at the ends of the chains of waits, not those that they merely hold up. */
  static WorldFailure timeout(
      PostedRound waiting, Map<Integer, PostedRound> current, Duration timeout) {
    List<Integer> absent =
        reach(waiting, current).keySet().stream()
            .filter(rank -> !current.containsKey(rank) || current.get(rank).awaitedCount() == 0)
            .sorted()
            .toList();
    return new WorldFailure(
        absent.getFirst(),
        ("Rank %d timed out in %s: %s never arrived, and no rank showed a sign of work for %s s."
                + " If such a pause is expected, raise the timeout.")
            .formatted(waiting.rank, waiting.describe(), name(absent), seconds(timeout)));
  }

  static String seconds(Duration duration) {
    return BigDecimal.valueOf(duration.toMillis(), 3).stripTrailingZeros().toPlainString();
  }

  /** Returns words such as {@code rank 2} or {@code ranks 0, 1, 3}. */
  static String name(List<Integer> ranks) {
    String listed =
        ranks.stream()
            .limit(MOST_RANKS_LISTED)
            .map(String::valueOf)
            .collect(Collectors.joining(", "));
    int more = ranks.size() - MOST_RANKS_LISTED;
    return (ranks.size() == 1 ? "rank " : "ranks ")
        + listed
        + (more > 0 ? " and " + more + " more" : "");
  }

  /** Returns how many ranks are in this same collective. The one with the least company is odd. */
  private static int company(PostedRound posting) {
    return posting.round.isGroupWide() ? posting.group.gathered().size() : 0;
  }

  /** Maps each rank that the round awaits, directly or not, to a round that awaits it directly. */
  private static Map<Integer, PostedRound> reach(
      PostedRound start, Map<Integer, PostedRound> current) {
    Map<Integer, PostedRound> awaitedBy = new HashMap<>();
    Queue<PostedRound> frontier = new ArrayDeque<>(List.of(start));
    while (!frontier.isEmpty()) {
      PostedRound posting = frontier.remove();
      for (int peer : posting.awaited()) {
        if (awaitedBy.putIfAbsent(peer, posting) == null && current.containsKey(peer)) {
          frontier.add(current.get(peer));
        }
      }
    }
    return awaitedBy;
  }
}
