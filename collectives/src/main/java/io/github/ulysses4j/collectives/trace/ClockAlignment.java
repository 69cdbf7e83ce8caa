package io.github.ulysses4j.collectives.trace;

import io.github.ulysses4j.collectives.Communicator;
import java.util.function.LongSupplier;
import java.util.stream.Stream;

/**
 * Converts a rank's clock to a time that all ranks share, which is 0 at the earliest start of a
 * trace.
 *
 * @param nanos what to add to the rank's clock
 * @param uncertainty the largest possible error of that sum against rank 0's, in nanoseconds
 */
record ClockAlignment(long nanos, long uncertainty) {
  /** Each reading but the first and the last gives a pair of bounds, so there are eight pairs. */
  private static final int READINGS = 10;

  /** Every rank of the group calls this, with its own clock and its start by that clock. */
  static ClockAlignment align(Communicator group, LongSupplier clock, long start) {
    long[] mine = new long[READINGS];
    long[] rankZeros = new long[READINGS];
    for (int i = 0; i < READINGS; i++) {
      mine[i] = clock.getAsLong();
      rankZeros[i] = group.allGatherLongs(mine[i])[0][0];
    }
    // No rank leaves an all-gather before all have entered it. So this rank's reading i was taken
    // between rank 0's readings i - 1 and i + 1, which bounds the offset between the two clocks.
    long least = Long.MIN_VALUE;
    long most = Long.MAX_VALUE;
    for (int i = 1; i < READINGS - 1; i++) {
      least = Math.max(least, rankZeros[i - 1] - mine[i]);
      most = Math.min(most, rankZeros[i + 1] - mine[i]);
    }
    // Ranks of one host share their clock, and the midpoint would only add noise.
    long offset = least <= 0 && most >= 0 ? 0 : least + (most - least) / 2;
    long uncertainty = Math.max(Math.abs(most - offset), Math.abs(offset - least));
    long origin =
        Stream.of(group.allGatherLongs(start + offset)).mapToLong(it -> it[0]).min().orElseThrow();
    return new ClockAlignment(offset - origin, group.rank() == 0 ? 0 : uncertainty);
  }
}
