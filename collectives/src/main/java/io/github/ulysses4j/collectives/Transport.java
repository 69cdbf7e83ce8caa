package io.github.ulysses4j.collectives;

/**
 * One rank's connection to one group. A transport moves views between pairs of ranks, orders work
 * and spreads failure; {@link Collectives} builds everything else on that. A {@link Communicator}
 * owns its transport, and closes it once.
 */
interface Transport {
  int rank();

  int size();

  /**
   * Runs a task after all that this rank has queued before, in any of its groups.
   *
   * @throws IllegalStateException if the rank has left the world
   */
  void enqueue(Runnable task);

  /**
   * Runs one round, from a queued task. When this returns or throws, no thread touches its views.
   *
   * @throws RankFailedException if the world has failed, or this round makes it fail
   */
  void transfer(Round round);

  /** Reads a clock that runs only while a round of this rank waits for a peer to arrive. */
  long peerWaitNanos();

  /** Connects these ranks of this group, in this order. Each rank calls it once for each split. */
  Transport split(int[] members);

  /** Throws {@link RankFailedException} if the world has failed. */
  void checkHealthy();

  /** Fails the world in this rank's name, unless it has failed before. Returns its failure. */
  Failure abort(Throwable cause);

  /** Waits for the tasks queued here, then leaves the group. Leaving the world leaves them all. */
  void close();
}
