package io.github.ulysses4j.collectives;

import org.jspecify.annotations.Nullable;

/** What ended a world. The rank is a world rank, or {@link #UNKNOWN_RANK}. */
record WorldFailure(int rank, String message, @Nullable Throwable cause) {
  static final int UNKNOWN_RANK = -1;

  WorldFailure(int rank, String message) {
    this(rank, message, null);
  }

  static WorldFailure thrownBy(int rank, Throwable cause) {
    if (cause instanceof DataChecks.Violation violation) {
      return new WorldFailure(violation.worldRank, String.valueOf(violation.getMessage()));
    }
    return new WorldFailure(rank, "Rank %d failed: %s".formatted(rank, cause), cause);
  }

  /** Makes a new exception each time, so that each has its thrower's stack trace. */
  RankFailedException toException() {
    return new RankFailedException(rank, message, cause);
  }
}
