package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.memory.Tensor;

/**
 * The queries of a decoding call. They are the last tokens of the sequence, and cover whole GQA
 * groups of heads.
 *
 * @param q {@code [batch, queries, this rank's heads, dim]}
 * @param heads the number of query heads on all ranks together
 * @param group how many query heads share a KV head
 * @param length the length of the sequence. Later positions in a page are never read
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

  /** Returns one more than the last position that any query sees. */
  public long end() {
    return Math.clamp(band().end(q.size(1)), start(), length);
  }
}
