package io.github.ulysses4j.collectives.transport;

import io.github.ulysses4j.collectives.RankFailedException;
import org.jspecify.annotations.Nullable;

/** What ended a world. The rank is a world rank, or {@link #UNKNOWN_RANK}. */
public record WorldFailure(int rank, String message, @Nullable Throwable cause) {
  public static final int UNKNOWN_RANK = -1;

  public WorldFailure(int rank, String message) {
    this(rank, message, null);
  }

  public static WorldFailure thrownBy(int rank, Throwable cause) {
    return new WorldFailure(rank, "Rank %d failed: %s".formatted(rank, cause), cause);
  }

  /** Makes a new exception each time, so that each has its thrower's stack trace. */
  public RankFailedException toException() {
    return new RankFailedException(rank, message, cause);
  }
}
