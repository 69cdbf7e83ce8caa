package io.github.ulysses4j.collectives;

import java.util.List;

/** Moves one rank's matched views in a {@link ThreadWorld}. The rank's transport closes it. */
interface Carrier {
  /** Moves the views, or queues that on the rank's communication stream. The senders stay put. */
  void carry(PostedRound own, List<MatchedViews> batch);

  /** See {@link Transport#checkResults}. */
  default void checkResults() {}

  default void close() {}
}
