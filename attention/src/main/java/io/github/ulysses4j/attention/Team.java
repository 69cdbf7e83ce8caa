package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.TokenLayout.Chunk;
import java.util.List;

/**
 * The ranks that run one algorithm together, and the tokens of each. Members are numbered from 0,
 * and member {@code m} is rank {@code firstRank + m * stride} of the communicator. A team needs no
 * communicator of its own, so making one costs no communication.
 *
 * @param me this rank's number as a member
 */
record Team(int firstRank, int stride, int size, int me, Tokens queries, Tokens keys) {
  static Team everyone(Problem problem) {
    return neighbours(problem, problem.world().size());
  }

  /** Returns this rank's group, when each is {@code size} consecutive ranks. */
  static Team neighbours(Problem problem, int size) {
    int me = problem.world().rank() % size;
    int first = problem.world().rank() - me;
    TokenLayout layout = problem.layout();
    return new Team(
        first, 1, size, me, Tokens.of(layout, first, size), Tokens.of(layout.keys(), first, size));
  }

  /** Returns one rank from each group of {@link #neighbours}, holding all its group's tokens. */
  static Team acrossGroups(Problem problem, int groupSize) {
    int rank = problem.world().rank();
    int size = problem.world().size() / groupSize;
    TokenLayout layout = problem.layout();
    return new Team(
        rank % groupSize,
        groupSize,
        size,
        rank / groupSize,
        new Tokens(size, group -> Tokens.of(layout, group * groupSize, groupSize).joined()),
        new Tokens(size, group -> Tokens.of(layout.keys(), group * groupSize, groupSize).joined()));
  }

  int rankOf(int member) {
    return firstRank + member * stride;
  }

  /** Returns the member that many places before this one, round the team. */
  int before(int places) {
    return Math.floorMod(me - places, size);
  }

  int after(int places) {
    return before(-places);
  }

  List<Chunk> myQueries() {
    return queries.chunks(me);
  }

  List<Chunk> myKeys() {
    return keys.chunks(me);
  }
}
