package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.attention.strategy.RankGroup;
import java.util.List;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.IntStream;

/**
 * Chooses the ranks, ring steps and peers that a prediction follows, so that it takes about as long
 * for thousands of ranks as for a few dozen. Each map goes from a sampled index to the number of
 * similar indices that it represents, itself included.
 */
final class Sampling {
  /** Up to this many ranks, nothing is sampled. */
  private static final int FEW = 16;

  /** Peers on other nodes are represented by at least this many samples. */
  private static final int PEER_SAMPLES = 4;

  private Sampling() {}

  /** Samples the given rank, and those at the sequence's ends and middle and at a node's edge. */
  static int[] ranks(int ranks, int nodeRanks, int given) {
    int firstOfLastNode = (ranks - 1) / nodeRanks * nodeRanks;
    return ranks <= FEW
        ? IntStream.range(0, ranks).toArray()
        : IntStream.of(0, nodeRanks - 1, ranks / 2, firstOfLastNode, ranks - 2, ranks - 1, given)
            .filter(rank -> rank < ranks)
            .distinct()
            .toArray();
  }

  /**
   * Samples the steps from 1 to {@code size - 1}. The first two and the last two differ from the
   * rest, and so do those in the middle, where DistFlashAttn's balanced schedule ends. Early
   * samples represent few steps, since the first peers are on the same node. A window or documents
   * can also end the work at any distance from either end, so with such a mask a sample represents
   * no more steps than a fifth of that distance.
   */
  static NavigableMap<Integer, Integer> ringSteps(int size, boolean hasLocalMask) {
    var samples = new TreeMap<Integer, Integer>();
    int middle = size / 2;
    for (int step = 1, count; step < size; step += count) {
      int distance = Math.min(step - 1, size - 1 - step);
      boolean alone = size <= FEW || distance < 2 || Math.abs(step - middle) <= 1;
      int similar = (step < middle ? middle - 1 : size - 2) - step;
      count =
          alone
              ? 1
              : Math.clamp(
                  hasLocalMask ? distance / 5 : Math.min(3 * (step - 1), size / 4), 1, similar);
      samples.put(step + count / 2, count);
    }
    return samples;
  }

  /**
   * Samples the peers of an all-to-all between consecutive ranks. The first {@code distinct}
   * members may each hold other heads, so each is followed. The rest differ only in whether they
   * are on this rank's node, and by one token.
   */
  static NavigableMap<Integer, Integer> members(RankGroup group, int distinct, int nodeRanks) {
    int size = group.size();
    int nodeStart = group.me() - group.rankOf(group.me()) % nodeRanks;
    var cuts = new TreeSet<>(List.of(group.me(), group.me() + 1, nodeStart, nodeStart + nodeRanks));
    var samples = new TreeMap<Integer, Integer>();
    for (int member = 0, count; member < size; member += count) {
      int end = Math.min(size, Objects.requireNonNullElse(cuts.higher(member), size));
      boolean alone = size <= FEW || member < distinct;
      count = alone ? 1 : Math.min(end - member, Math.ceilDiv(size, PEER_SAMPLES));
      samples.put(member + count / 2, count);
    }
    return samples;
  }
}
