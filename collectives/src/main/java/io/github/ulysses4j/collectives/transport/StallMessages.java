package io.github.ulysses4j.collectives.transport;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.List;
import java.util.stream.Collectors;

/** The wording that all transports share for a round that cannot finish. Ranks are world ranks. */
public final class StallMessages {
  private static final int MAX_RANKS_LISTED = 16;

  private StallMessages() {}

  public static WorldFailure departure(int departed, int waiting, String call) {
    return new WorldFailure(
        departed,
        ("Rank %d returned or closed its communicator, but rank %d waits for it in %s."
                + " Every rank must make its calls before it leaves.")
            .formatted(departed, waiting, call));
  }

  public static WorldFailure deadlock(int blamed, String waits) {
    return new WorldFailure(
        blamed,
        ("Rank %d is in a deadlock: %s. Make calls in the same order on every rank, and put"
                + " sends and receives that depend on each other in one exchange.")
            .formatted(blamed, waits));
  }

  public static WorldFailure timeout(int blamed, int rank, String call, String reason) {
    return new WorldFailure(
        blamed,
        "Rank %d timed out in %s: %s. If such a pause is expected, raise the timeout."
            .formatted(rank, call, reason));
  }

  public static String seconds(Duration duration) {
    return BigDecimal.valueOf(duration.toMillis(), 3).stripTrailingZeros().toPlainString();
  }

  /** Returns words such as {@code rank 2} or {@code ranks 0, 1, 3}. */
  public static String listRanks(List<Integer> ranks) {
    String listed =
        ranks.stream()
            .limit(MAX_RANKS_LISTED)
            .map(String::valueOf)
            .collect(Collectors.joining(", "));
    int more = ranks.size() - MAX_RANKS_LISTED;
    return (ranks.size() == 1 ? "rank " : "ranks ")
        + listed
        + (more > 0 ? " and " + more + " more" : "");
  }
}
