package io.github.ulysses4j.collectives;

import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;

/** Which world ranks have left which splits, until all have. For a {@link LinkWorld}'s thread. */
final class ClosedSplits {
  private final Map<Long, BitSet> byGroup = new HashMap<>();

  void add(ControlMessage.Left left, int rank) {
    BitSet gone = byGroup.computeIfAbsent(left.group(), _ -> new BitSet());
    gone.set(rank);
    if (gone.cardinality() == left.members()) {
      byGroup.remove(left.group());
    }
  }

  boolean hasLeft(long group, int rank) {
    BitSet gone = byGroup.get(group);
    return gone != null && gone.get(rank);
  }
}
