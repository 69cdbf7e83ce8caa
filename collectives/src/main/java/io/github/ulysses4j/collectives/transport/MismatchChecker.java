package io.github.ulysses4j.collectives.transport;

import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;

/**
 * Decides whether the ranks in a group-wide round agree, and which rank to blame if they do not.
 * Every transport uses it. Ranks here are world ranks.
 */
public final class MismatchChecker {
  /** A send that differs from its receive. The detail shows both. */
  public record Mismatch(int sender, int receiver, String detail) {
    /** The two views are given as tensors, or as their descriptions. */
    public static Mismatch ofViews(int sender, Object sent, int receiver, Object received) {
      String detail =
          "rank %d sends %s, but rank %d receives it as %s"
              .formatted(sender, sent, receiver, received);
      return new Mismatch(sender, receiver, detail);
    }

    /** The rank is the sender or the receiver. */
    public WorldFailure blame(int rank, String call) {
      return new WorldFailure(
          rank,
          ("Rank %d disagrees with rank %d in %s: %s."
                  + " Each send needs a receive of the same shape and type.")
              .formatted(rank, rank == sender ? receiver : sender, call, detail));
    }
  }

  private MismatchChecker() {}

  public static boolean viewsMatch(Tensor sent, Tensor received) {
    return sent.dtype() == received.dtype() && Arrays.equals(sent.shape(), received.shape());
  }

  /**
   * Compares the calls, and then the views if all calls are equal.
   *
   * @param calls each rank's call as text, in the order of the ranks
   * @param views finds the mismatches between views that the caller can see
   */
  public static Optional<WorldFailure> check(
      Map<Integer, String> calls, Supplier<List<Mismatch>> views) {
    Map<String, List<Integer>> byCall = new LinkedHashMap<>();
    calls.forEach((rank, call) -> byCall.computeIfAbsent(call, _ -> new ArrayList<>()).add(rank));
    // Of equally common calls the first wins, which is that of the lowest rank.
    Map.Entry<String, List<Integer>> usual =
        Collections.max(byCall.entrySet(), Comparator.comparingInt(each -> each.getValue().size()));
    for (Map.Entry<Integer, String> each : calls.entrySet()) {
      if (!each.getValue().equals(usual.getKey())) {
        String majority = StallMessages.listRanks(usual.getValue());
        String message =
            ("Rank %d called %s, but %s called %s."
                    + " Every rank must make the same calls in the same order.")
                .formatted(each.getKey(), each.getValue(), majority, usual.getKey());
        return Optional.of(new WorldFailure(each.getKey(), message));
      }
    }
    return blame(views.get(), usual.getKey());
  }

  /** Blames the rank in the most mismatches. A tie goes to the rank that sent more of them. */
  private static Optional<WorldFailure> blame(List<Mismatch> mismatches, String call) {
    Map<Integer, List<Mismatch>> byRank = new HashMap<>();
    Map<Integer, Integer> sent = new HashMap<>();
    for (Mismatch mismatch : mismatches) {
      byRank.computeIfAbsent(mismatch.sender(), _ -> new ArrayList<>()).add(mismatch);
      byRank.computeIfAbsent(mismatch.receiver(), _ -> new ArrayList<>()).add(mismatch);
      sent.merge(mismatch.sender(), 1, Integer::sum);
    }
    return byRank.entrySet().stream()
        .max(
            Comparator.<Map.Entry<Integer, List<Mismatch>>>comparingInt(it -> it.getValue().size())
                .thenComparingInt(it -> sent.getOrDefault(it.getKey(), 0))
                .thenComparingInt(Map.Entry::getKey))
        .map(worst -> worst.getValue().getFirst().blame(worst.getKey(), call));
  }
}
