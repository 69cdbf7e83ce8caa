package io.github.ulysses4j.collectives;

import java.util.Optional;
import java.util.function.Supplier;

/**
 * One rank's connection to one group. A transport moves views between pairs of ranks and spreads
 * failure; {@link CollectivePrograms} builds everything else on that. A {@link Communicator} owns
 * its transport, and closes it once.
 */
interface Transport {
  /** What the layers above must know about how rounds travel. */
  enum Kind {
    /** Threads that copy straight from each other's views. */
    THREADS(false, true),
    /** Threads that meet on the host, and then move the bytes with NCCL. */
    NCCL_THREADS(true, true),
    /** Ranks that share nothing but NCCL. */
    NCCL_PROCESSES(true, false),
    /** Ranks that share nothing but a {@link Link}. */
    LINK(false, true);

    private final boolean usesNccl;
    private final boolean meetsOnHost;

    Kind(boolean usesNccl, boolean meetsOnHost) {
      this.usesNccl = usesNccl;
      this.meetsOnHost = meetsOnHost;
    }

    /** If so, a round has only contiguous views on the rank's GPU, and none for the rank itself. */
    boolean usesNccl() {
      return usesNccl;
    }

    /** If so, a round that returns has found its peers, and they agree on it. */
    boolean meetsOnHost() {
      return meetsOnHost;
    }

    /** Returns what a fingerprint is metered as, for each peer. Threads count a 64-bit hash. */
    long fingerprintBytes() {
      return meetsOnHost && this != LINK ? Long.BYTES : Fingerprint.BYTES;
    }
  }

  Kind kind();

  int rank();

  int size();

  /**
   * Runs one round, on the rank's communication thread. When this returns or throws, only work that
   * the rank's communication stream runs or waits for touches the round's views.
   *
   * @param onArrival run where that stream has stopped waiting for peers, if it ever waits
   * @throws RankFailedException if the world has failed, or this round makes it fail
   */
  void transfer(Round round, Runnable onArrival);

  /** Reads a clock that runs only while a round of this rank waits on the host for a peer. */
  long peerWaitNanos();

  /** Connects these ranks of this group, in this order. Each rank calls it once for each split. */
  Transport split(int[] members);

  /** Throws {@link RankFailedException} if the world has failed. */
  void checkHealthy();

  /**
   * Throws {@link RankFailedException} if a round that this rank has queued on its GPU is known to
   * have failed. It judges every round that the GPU has finished, and waits for none.
   */
  void checkResults();

  /**
   * Has a watchdog ask for a failure while a round waits on the GPU. It matters where the peers,
   * which have found the same failure and left, cannot tell this rank.
   */
  default void watch(Supplier<Optional<WorldFailure>> check) {}

  /** Fails the world in this rank's name, unless it has failed before. Returns its failure. */
  WorldFailure abort(Throwable cause);

  /** Leaves the group, once its calls have ended. Leaving the world leaves them all. */
  void close();
}
