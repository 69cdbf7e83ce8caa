package io.github.ulysses4j.collectives;

import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;

/** Which world ranks have left which splits, until all have. For a {@link LinkWorld}'s thread. */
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
