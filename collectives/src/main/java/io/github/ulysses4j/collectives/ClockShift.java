package io.github.ulysses4j.collectives;

import java.util.function.LongSupplier;

/**
 * Takes a rank's clock to a time that all ranks share, which is 0 where the first began.
 *
 * @param nanos what to add to the rank's clock
 * @param uncertainty how far off that may be, against rank 0
 */
record ClockShift(long nanos, long uncertainty) {
  private static final int ROUND_TRIPS = 8;

  /** Every rank of the group calls it, with its own clock and its start by that clock. */
  static ClockShift align(Communicator group, LongSupplier clock, long start) {
    if (group.rank() != 0) {
      var root = new Messages(group, 0);
      for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        root.receive(1);
        root.send(clock.getAsLong(), start);
      }
      long[] answer = root.receive(2);
      return new ClockShift(answer[0], answer[1]);
    }
    var peers = new Peer[group.size()];
    long origin = start;
    for (int rank = 1; rank < peers.length; rank++) {
      peers[rank] = Peer.measure(new Messages(group, rank), clock);
      origin = Math.min(origin, peers[rank].start() + peers[rank].offset());
    }
    for (int rank = 1; rank < peers.length; rank++) {
      new Messages(group, rank).send(peers[rank].offset() - origin, peers[rank].uncertainty());
    }
    return new ClockShift(-origin, 0);
  }

  /** The offset is rank 0's clock less the peer's. */
  private record Peer(long start, long offset, long uncertainty) {
    /** The peer reads its clock between question and answer, so each trip bounds the offset. */
    static Peer measure(Messages peer, LongSupplier clock) {
      long least = Long.MIN_VALUE;
      long most = Long.MAX_VALUE;
      long start = 0;
      for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        long asked = clock.getAsLong();
        peer.send(trip);
        long[] answer = peer.receive(2);
        least = Math.max(least, asked - answer[0]);
        most = Math.min(most, clock.getAsLong() - answer[0]);
        start = answer[1];
      }
      // Ranks of one host share their clock, and the midpoint would only add noise.
      long offset = least <= 0 && most >= 0 ? 0 : least + (most - least) / 2;
      return new Peer(start, offset, Math.max(Math.abs(most - offset), Math.abs(offset - least)));
    }
  }
}
