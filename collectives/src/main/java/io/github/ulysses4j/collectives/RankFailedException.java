package io.github.ulysses4j.collectives;

import org.jspecify.annotations.Nullable;

/**
 * A rank threw, disagreed on a call, left early or never arrived. Every rank gets one that
 * describes the world's first failure, with the original throwable as its cause where there is one.
 * The world cannot be used again.
 */
public final class RankFailedException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The rank at fault. */
  private final int rank;

  /** Makes an exception that blames this world rank, or no rank if it is -1. */
  public RankFailedException(int rank, String message, @Nullable Throwable cause) {
    super(message, cause);
    this.rank = rank;
  }

  /** Returns the rank at fault, as the world numbers it, or -1 if none is known to be. */
  public int rank() {
    return rank;
  }
}
