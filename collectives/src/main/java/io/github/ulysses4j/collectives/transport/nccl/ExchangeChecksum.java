package io.github.ulysses4j.collectives.transport.nccl;

import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.Transfer;
import java.util.List;

/**
 * A checksum of the types and shapes in all of a rank's exchanges in one group. The next
 * collective's {@link Fingerprint} carries it. So a mismatch in an exchange also fails the ranks
 * that took no part in it, before they use what the receiver computed from wrong data. One thread
 * at a time uses it.
 */
final class ExchangeChecksum {
  private final int rank;
  private final long[] sent;
  private final long[] received;
  private long balance;

  ExchangeChecksum(int rank, int ranks) {
    this.rank = rank;
    sent = new long[ranks];
    received = new long[ranks];
  }

  /** Returns the checksum. The group's checksums add up to 0 if every send has had its receive. */
  long balance() {
    return balance;
  }

  void add(List<Transfer> sends, List<Transfer> receives) {
    for (Transfer send : sends) {
      balance += hash(rank, send.peer(), sent[send.peer()]++, send);
    }
    for (Transfer receive : receives) {
      balance -= hash(receive.peer(), rank, received[receive.peer()]++, receive);
    }
  }

  private static long hash(int from, int to, long index, Transfer transfer) {
    return Fingerprint.hash(from + ">" + to + "#" + index + ":" + transfer.view());
  }
}
