package io.github.ulysses4j.collectives.transport;

import java.util.List;

/**
 * One rank's part in a grouped send and receive: the only thing that a {@link Transport} moves.
 *
 * @param call the call as text, with all that the ranks must agree on besides the views
 */
public record Round(Kind kind, String call, List<Transfer> sends, List<Transfer> receives) {
  public enum Kind {
    /** Involves only the peers named. Its views may match those of several rounds of a peer. */
    EXCHANGE,
    /** Involves the whole group, whose ranks check that they are in the same call. */
    COLLECTIVE,
    /** A later round of a collective, at which the whole group is known to have arrived. */
    FOLLOW_UP
  }

  public boolean isGroupWide() {
    return kind != Kind.EXCHANGE;
  }
}
