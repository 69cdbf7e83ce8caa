package io.github.ulysses4j.collectives;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;

/**
 * Decides when matched views move. Copies can start at once. NCCL needs both ends to launch, so
 * rounds that are linked by matches get their batches in one step: every rank then launches in one
 * global order, and no kernel waits for a rank that has not arrived. The world's lock guards it.
 */
final class Batches {
  /**
   * How long matches wait for the rest of their rounds. A ring step that left in pieces would run
   * its links one after another; but the missing peer may be waiting for one of these matches.
   */
  static final long LINGER_NANOS = Duration.ofMillis(20).toNanos();

  private Batches() {}

  /** Returns the rounds that matches without a batch link to this one, which is the first. */
  static List<PostedRound> linkedTo(PostedRound start) {
    List<PostedRound> linked = new ArrayList<>(List.of(start));
    var seen = new BitSet();
    seen.set(start.rank);
    for (int i = 0; i < linked.size(); i++) {
      for (MatchedViews match : linked.get(i).unbatched()) {
        PostedRound other = match.sender() == linked.get(i) ? match.receiver() : match.sender();
        if (!seen.get(other.rank)) {
          seen.set(other.rank);
          linked.add(other);
        }
      }
    }
    return linked;
  }

  /** Returns whether a rank that is not among these could still add a match to them. */
  static boolean canGrow(List<PostedRound> linked) {
    var ranks = new BitSet();
    linked.forEach(posting -> ranks.set(posting.rank));
    return linked.stream()
        .flatMapToInt(posting -> Arrays.stream(posting.awaited()))
        .anyMatch(rank -> !ranks.get(rank));
  }
}
