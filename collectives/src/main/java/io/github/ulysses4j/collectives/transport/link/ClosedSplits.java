package io.github.ulysses4j.collectives.transport.link;

import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;

/**
 * Records which world ranks have closed which splits, and forgets a split once all of its members
 * have. Only the thread of a {@link LinkWorld} uses it.
 */
final class ClosedSplits {
  private final Map<Long, BitSet> byGroup = new HashMap<>();

  void add(ControlMessage.SplitClosed closed, int rank) {
    BitSet departed = byGroup.computeIfAbsent(closed.group(), _ -> new BitSet());
    departed.set(rank);
    if (departed.cardinality() == closed.members()) {
      byGroup.remove(closed.group());
    }
  }

  boolean hasLeft(long group, int rank) {
    BitSet departed = byGroup.get(group);
    return departed != null && departed.get(rank);
  }
}
