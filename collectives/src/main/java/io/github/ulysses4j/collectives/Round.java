package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One rank's part in a grouped send and receive: the only thing that a {@link Transport} moves.
 *
 * @param call the call in words, with all that ranks must agree on beyond the views themselves
 * @param staging the block of its {@link StagingSlots}, if it goes over a link and needs one
 */
record Round(
    Kind kind,
    String call,
    List<Transfer> sends,
    List<Transfer> receives,
    @Nullable Tensor staging) {
  Round(Kind kind, String call, List<Transfer> sends, List<Transfer> receives) {
    this(kind, call, sends, receives, null);
  }

  Round withStaging(Tensor block) {
    return new Round(kind, call, sends, receives, block);
  }

  enum Kind {
    /** Involves only the peers named. Its views may match those of several rounds of a peer. */
    EXCHANGE,
    /** Involves the whole group, which compares fingerprints before anything moves. */
    COLLECTIVE,
    /** A later round of a collective, at which the whole group is known to have arrived. */
    FOLLOW_UP
  }

  boolean isGroupWide() {
    return kind != Kind.EXCHANGE;
  }
}
