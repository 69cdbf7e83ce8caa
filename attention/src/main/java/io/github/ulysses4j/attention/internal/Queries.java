package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.Tensor;

/**
 * The queries of a decoding call. Each KV head has the same number of their heads.
 *
 * @param q {@code [batch, queries, this rank's heads, dim]}
 * @param firstHead the global index of the first head
 * @param group how many of these heads share a KV head
 * @param visible which keys they see
 */
public record Queries(
    Tensor q, AttentionOptions options, int firstHead, int group, RowSegments visible) {

  /** Returns the queries of a call, whose K and V are one page at position 0. */
  public static Queries of(AttentionCall call) {
    int group = (int) (call.q().size(2) / call.k().size(2));
    return new Queries(call.q(), call.options(), call.firstHead(), group, RowSegments.of(call));
  }

  public Queries withoutSinks() {
    return new Queries(q, options.withoutSinks(), firstHead, group, visible);
  }
}
