package io.github.ulysses4j.collectives;

import java.util.List;

/**
 * One rank's part in a grouped send and receive: the only thing that a {@link Transport} moves.
 *
 * @param call the call in words, with all that ranks must agree on beyond the views themselves
 */
record Round(Kind kind, String call, List<Transfer> sends, List<Transfer> receives) {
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
