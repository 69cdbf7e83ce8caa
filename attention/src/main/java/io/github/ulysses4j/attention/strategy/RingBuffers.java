package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.memory.DType;
import java.util.ArrayList;
import java.util.List;

/**
 * The K and V buffers that a ring's steps use in turn, each large enough for any rank's shard. In
 * memory they are {@code [seq / P, batch, kvHeads, dim]}, so any range of tokens is contiguous and
 * can be sent without packing.
 */
final class RingBuffers {
  private final PassContext context;
  private final RankGroup ring;
  private final List<Kv> buffers = new ArrayList<>();

  RingBuffers(PassContext context, RankGroup ring, int count, DType dtype, Kv like) {
    this.context = context;
    this.ring = ring;
    long tokens = ring.keys().largestCount();
    for (int i = 0; i < count; i++) {
      buffers.add(like.map(t -> context.allocate(dtype, tokens, t.size(0), t.size(2), t.size(3))));
    }
  }

  /** Returns the buffer for a step's shard, viewed as {@code [batch, seq / P, kvHeads, dim]}. */
  Kv at(int step) {
    long tokens = ring.keys().count(ring.before(step));
    return buffers.get(step % buffers.size()).map(t -> t.slice(0, 0, tokens).transpose(0, 1));
  }

  /** Returns this rank's own shard in the buffers' memory order. It is copied only if necessary. */
  Kv load(Kv own) {
    if (own.k().transpose(0, 1).isContiguous() && own.v().transpose(0, 1).isContiguous()) {
      return own;
    }
    at(0).zip(own, context::copy);
    return at(0);
  }

  void release() {
    buffers.forEach(kv -> context.release(kv.tensors()));
  }
}
