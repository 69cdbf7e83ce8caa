package io.github.ulysses4j.collectives.transport;

import java.util.List;
import java.util.stream.IntStream;

/**
 * The ranks of one group: the whole world, or a split of it.
 *
 * @param name the same on every member, and different from that of any other group of the world
 * @param worldRanks each member's rank in the world, in the group's order
 */
public record GroupMembers(String name, List<Integer> worldRanks) {
  private static final String WORLD = "world";

  public static GroupMembers world(int size) {
    return new GroupMembers(WORLD, IntStream.range(0, size).boxed().toList());
  }

  public boolean isWorld() {
    return name.equals(WORLD);
  }

  public int size() {
    return worldRanks.size();
  }

  public int worldRank(int rank) {
    return worldRanks.get(rank);
  }

  /** Returns a round's call for an error message, with this group unless it is the world. */
  public String describe(Round round) {
    return isWorld() ? round.call() : round.call() + " in the group " + worldRanks;
  }
}
