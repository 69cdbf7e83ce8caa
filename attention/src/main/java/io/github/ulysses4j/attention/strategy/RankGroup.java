package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.shape.TokenRange;
import java.util.List;

/**
 * The ranks that run one strategy together, with the tokens that each holds. Members are numbered
 * from 0, and member {@code m} is rank {@code firstRank + m * stride} of the communicator. A group
 * has no communicator of its own, so making one costs no communication.
 *
 * @param me this rank's member number
 */
public record RankGroup(
    int firstRank, int stride, int size, int me, GroupTokens queries, GroupTokens keys) {
  public static RankGroup allRanks(TokenLayout layout, int rank) {
    return consecutive(layout, rank, layout.ranks());
  }

  /** Returns a rank's group, when each group is {@code size} consecutive ranks. */
  static RankGroup consecutive(TokenLayout layout, int rank, int size) {
    int first = rank - rank % size;
    return new RankGroup(
        first,
        1,
        size,
        rank % size,
        new GroupTokens(layout, first, size, 1),
        new GroupTokens(layout.keys(), first, size, 1));
  }

  /**
   * Returns USP's ring: one rank from each group of {@link #consecutive} ranks. After the
   * all-to-all, that rank holds all the tokens of its group.
   */
  static RankGroup acrossGroups(TokenLayout layout, int rank, int groupSize) {
    int size = layout.ranks() / groupSize;
    return new RankGroup(
        rank % groupSize,
        groupSize,
        size,
        rank / groupSize,
        new GroupTokens(layout, 0, size, groupSize),
        new GroupTokens(layout.keys(), 0, size, groupSize));
  }

  public int rankOf(int member) {
    return firstRank + member * stride;
  }

  /** Returns the member that is this many places before this rank, around the ring. */
  int before(int places) {
    return Math.floorMod(me - places, size);
  }

  int after(int places) {
    return before(-places);
  }

  List<TokenRange> myQueries() {
    return queries.of(me);
  }

  List<TokenRange> myKeys() {
    return keys.of(me);
  }
}
