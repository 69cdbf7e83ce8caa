package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;

/**
 * The causal mask and the sliding window as one diagonal band of the score matrix. Query {@code x}
 * sees key {@code y} when {@code lowest <= y - x <= highest}. The query's own position among the
 * keys, from which ALiBi measures distances, is {@code x + diagonal}. In a {@link #reversed} band,
 * {@code x} is a key and {@code y} a query.
 */
public record Band(long lowest, long highest, long diagonal) {
  /** The size of an unbounded window: above any position, yet safe to add to one. */
  static final long FAR = 1L << 61;

  /** Returns the band from global queries to global keys. */
  public static Band of(AttentionOptions options, long queryLength, long keyLength) {
    long diagonal = keyLength - queryLength;
    long right = options.isCausal() ? 0 : windowSize(options.windowRight());
    return new Band(diagonal - windowSize(options.windowLeft()), diagonal + right, diagonal);
  }

  /** Returns the band from a call's local queries to its local keys. */
  public static Band of(AttentionCall call) {
    return of(call.options(), call.queryLength(), call.keyLength()).localTo(call);
  }

  /** As {@link #of(AttentionCall)}, for {@link SequenceMask#narrowestBand}. */
  public static Band narrowestOf(AttentionCall call) {
    return SequenceMask.of(call).narrowestBand().localTo(call);
  }

  /** Returns this global band from a call's local queries to its local keys. */
  public Band localTo(AttentionCall call) {
    return shifted(call.firstQuery() - call.firstKey());
  }

  /** Returns the band whose every query sees keys that are this many positions later. */
  public Band shifted(long keys) {
    return keys == 0 ? this : new Band(lowest + keys, highest + keys, diagonal + keys);
  }

  private static long windowSize(long edge) {
    return edge == AttentionOptions.UNBOUNDED ? FAR : Math.min(edge, FAR);
  }

  /** Returns the same band from the other side: from keys to the queries that see them. */
  public Band reversed() {
    return new Band(-highest, -lowest, -diagonal);
  }

  /** Returns the lowest {@code y} that any {@code x >= start} sees. */
  public long start(long start) {
    return start + lowest;
  }

  /** Returns one more than the highest {@code y} that any {@code x < end} sees. */
  public long end(long end) {
    return end + highest;
  }
}
