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
  private static final int ROUND_TRIPS = 8;

  /** Every rank of the group calls this, with its own clock and its start by that clock. */
  static ClockAlignment align(Communicator group, LongSupplier clock, long start) {
    ClockAlignment own = group.rank() == 0 ? answerPeers(group, clock) : askRankZero(group, clock);
    long[][] starts = group.allGatherLongs(start + own.nanos);
    long origin = Stream.of(starts).mapToLong(it -> it[0]).min().orElseThrow();
    return new ClockAlignment(own.nanos - origin, own.uncertainty);
  }

  /** Answers one peer at a time, so that the error does not grow with the number of ranks. */
  private static ClockAlignment answerPeers(Communicator group, LongSupplier clock) {
    for (int peer = 1; peer < group.size(); peer++) {
      for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        TraceFile.receiveNumber(group, peer);
        TraceFile.sendNumber(group, peer, clock.getAsLong());
      }
    }
    return new ClockAlignment(0, 0);
  }

  /** Rank 0 reads its clock between question and answer, so each trip bounds the offset. */
  private static ClockAlignment askRankZero(Communicator group, LongSupplier clock) {
    long least = Long.MIN_VALUE;
    long most = Long.MAX_VALUE;
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
      long asked = clock.getAsLong();
      TraceFile.sendNumber(group, 0, trip);
      long answer = TraceFile.receiveNumber(group, 0);
      least = Math.max(least, answer - clock.getAsLong());
      most = Math.min(most, answer - asked);
    }
    // Ranks of one host share their clock, and the midpoint would only add noise.
    long offset = least <= 0 && most >= 0 ? 0 : least + (most - least) / 2;
    return new ClockAlignment(offset, Math.max(Math.abs(most - offset), Math.abs(offset - least)));
  }
}
