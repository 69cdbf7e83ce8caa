package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.Tensor;

/**
 * The queries at the end of a sequence, for some whole groups of heads.
 *
 * @param q {@code [batch, queries, heads, dim]}
 * @param heads those of the whole problem
 * @param group the query heads that share a KV head
 * @param length the sequence's. What pages hold from there on is never read
 */
public record Queries(
    Tensor q, AttentionOptions options, int firstHead, int heads, int group, long length) {

  /** Returns the band from the queries' indices to the keys' positions. */
  public Band band() {
    return Band.of(options, q.size(1), length);
  }

  /** Returns the first position that any query sees. */
  public long start() {
    return Math.clamp(band().start(0), 0, length);
  }

  /** Returns the end of the positions that any query sees. */
  public long end() {
    return Math.clamp(band().end(q.size(1)), start(), length);
  }
}
