package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;

/**
 * The causal mask and the window as one diagonal band: {@code x} sees {@code y} when {@code lowest
 * <= y - x <= highest}. Its own position, from which ALiBi measures, is {@code y = x + diagonal}.
 */
public record Band(long lowest, long highest, long diagonal) {
  /** Farther than any position, and safe to add to one. */
  private static final long FAR = 1L << 61;

  /** Returns the band from global queries to global keys. */
  public static Band of(AttentionOptions options, long queryLength, long keyLength) {
    long diagonal = keyLength - queryLength;
    long right = options.isCausal() ? 0 : reach(options.windowRight());
    return new Band(diagonal - reach(options.windowLeft()), diagonal + right, diagonal);
  }

  /** Returns the band from a call's local queries to its local keys. */
  public static Band of(AttentionCall call) {
    Band global = of(call.options(), call.queryLength(), call.keyLength());
    long shift = call.firstQuery() - call.firstKey();
    return new Band(global.lowest + shift, global.highest + shift, global.diagonal + shift);
  }

  private static long reach(long edge) {
    return edge == AttentionOptions.UNBOUNDED ? FAR : Math.min(edge, FAR);
  }

  /** Returns the same band from the other side: from keys to the queries that see them. */
  public Band reversed() {
    return new Band(-highest, -lowest, -diagonal);
  }

  /** Returns the first {@code y} that anything from {@code start} on sees. */
  public long start(long start) {
    return start + lowest;
  }

  /** Returns the end of the {@code y} that anything before {@code end} sees. */
  public long end(long end) {
    return end + highest;
  }
}
