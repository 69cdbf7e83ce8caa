package io.github.ulysses4j.collectives;

import org.jspecify.annotations.Nullable;

/** What ended a world. The rank is a world rank, or {@link #UNKNOWN_RANK}. */
record Failure(int rank, String message, @Nullable Throwable cause) {
  static final int UNKNOWN_RANK = -1;

  Failure(int rank, String message) {
    this(rank, message, null);
  }

  static Failure thrownBy(int rank, Throwable cause) {
    if (cause instanceof DataChecks.Breach breach) {
      return new Failure(breach.worldRank, String.valueOf(breach.getMessage()));
    }
    return new Failure(rank, "Rank %d failed: %s".formatted(rank, cause), cause);
  }

  /** Makes a new exception each time, so that each has its thrower's stack trace. */
  RankFailedException toException() {
    return new RankFailedException(rank, message, cause);
  }
}
