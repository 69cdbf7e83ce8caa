package io.github.ulysses4j.collectives;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Ranks that communicate together. In a {@link ThreadWorld} its members share one instance, and the
 * world's lock guards what changes in it.
 */
final class GroupMembers {
  private static final String WORLD = "world";

  private final String name;
  private final int[] worldRanks;
  private final BitSet left = new BitSet();
  private final List<PostedRound> gathered = new ArrayList<>();

  GroupMembers(String name, int[] worldRanks) {
    this.name = name;
    this.worldRanks = worldRanks;
  }

  static GroupMembers world(int size) {
    return new GroupMembers(WORLD, IntStream.range(0, size).toArray());
  }

  String name() {
    return name;
  }

  int size() {
    return worldRanks.length;
  }

  int worldRank(int rank) {
    return worldRanks[rank];
  }

  int[] worldRanks(int[] ranks) {
    return Arrays.stream(ranks).map(this::worldRank).toArray();
  }

  int rankOf(int worldRank) {
    return IntStream.range(0, size())
        .filter(rank -> worldRanks[rank] == worldRank)
        .findFirst()
        .orElseThrow();
  }

  /** Returns the live list of those that wait for the rest of the group in a collective. */
  List<PostedRound> gathered() {
    return gathered;
  }

  void leave(int worldRank) {
    left.set(worldRank);
  }

  boolean hasLeft(int worldRank) {
    return left.get(worldRank);
  }

  boolean isDeserted() {
    return left.cardinality() == size();
  }

  /** Returns the words that place a call in this group, which for the world are none. */
  String where() {
    return name.equals(WORLD) ? "" : " in the group " + Arrays.toString(worldRanks);
  }
}
