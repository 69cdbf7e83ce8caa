package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.mask.Positions;
import io.github.ulysses4j.attention.shape.TokenRange;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The hops of a {@link Ring}. Hop {@code h} brings a shard of keys to the rank {@code h} places
 * after its owner. It carries only what that rank or a later one can see.
 */
record RingHops(RankGroup ring, AttentionProblem problem) {
  /** Builds one hop: {@code here} goes to the next rank, and the previous rank's shard comes in. */
  Exchange hop(PassContext context, int hop, Kv here, RingBuffers incoming) {
    return new Exchange(context, ring)
        .send(ring.after(1), views(keysOnHop(hop, ring.before(hop - 1)), here))
        .receive(ring.before(1), views(keysOnHop(hop, ring.before(hop)), incoming.at(hop)));
  }

  /**
   * Adds the messages that give their owners the finished dK and dV of keys that travel no further
   * than this step. Returns which of this rank's own keys then arrive in {@code returned}.
   */
  List<TokenRange> returnToOwners(Exchange exchange, int step, Kv dkv, Kv returned) {
    int owner = ring.before(step);
    List<TokenRange> mine = keysEndingAt(step, ring.me());
    exchange
        .send(owner, views(keysEndingAt(step, owner), dkv))
        .receive(ring.after(step), views(mine, returned));
    return mine;
  }

  /**
   * Returns whether some of this rank's dK and dV can return before the last step. It is always
   * true with a window, documents or other masks, so that a step's memory does not depend on their
   * sizes.
   */
  boolean gradientsMayReturnEarly() {
    return problem.hasLocalMask()
        || !keysOnHop(1, ring.me()).equals(keysOnHop(ring.size() - 1, ring.me()));
  }

  /** Returns the owner's keys that this hop carries. */
  List<TokenRange> keysOnHop(int hop, int owner) {
    List<TokenRange> queries = ring.queries().joined(owner + hop, ring.size());
    queries.addAll(ring.queries().joined(Math.max(0, owner + hop - ring.size()), owner));
    List<Positions> seen = problem.visible().keysSeenBy(queries);
    var keys = new ArrayList<TokenRange>();
    ring.keys().of(owner).forEach(range -> keys.addAll(problem.visible().seenParts(range, seen)));
    return keys;
  }

  /** Returns the owner's keys for which this hop is the last. */
  private List<TokenRange> keysEndingAt(int hop, int owner) {
    List<TokenRange> onward = keysOnHop(hop + 1, owner);
    var ending = new ArrayList<TokenRange>();
    for (TokenRange here : keysOnHop(hop, owner)) {
      long start = here.start();
      for (TokenRange next : onward) {
        ending.add(here.within(start, next.start()));
        start = Math.max(start, next.end());
      }
      ending.add(here.within(start, here.end()));
    }
    ending.removeIf(range -> range.length() == 0);
    return ending;
  }

  /** Returns views with the tokens outermost, which in {@link RingBuffers} are contiguous. */
  private static Tensor[] views(List<TokenRange> keys, Kv kv) {
    var views = new Tensor[2 * keys.size()];
    Arrays.setAll(views, i -> keys.get(i / 2).of(i % 2 == 0 ? kv.k() : kv.v()).transpose(0, 1));
    return views;
  }
}
