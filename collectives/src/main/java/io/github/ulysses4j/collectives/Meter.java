package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.trace.MeterCounters;

/**
 * What one rank's communication and marked work have cost so far. It covers a communicator and all
 * that were split from it. Calls and bytes count when a call is issued, and time when a wait or a
 * span ends.
 *
 * <p>On a GPU, a wait is the time for which the device's stream was stalled by a {@link
 * Handle#await}. A wait or a span is counted once the GPU has passed its end.
 *
 * <p>A meter is an immutable snapshot, which any thread may use; {@link #since} gives the cost of a
 * stretch of work.
 */
public final class Meter {
  private final MeterCounters.Totals totals;

  Meter(MeterCounters.Totals totals) {
    this.totals = totals;
  }

  /** Returns the number of calls, including barriers, agreements and splits. */
  public long calls() {
    return totals.calls();
  }

  /** Returns the payload sent to other ranks. What a rank sends to itself does not count. */
  public long bytesSent() {
    return totals.bytesSent();
  }

  /**
   * Returns the bytes sent to other ranks besides the payload. These are small host values (such as
   * those of {@link Communicator#allGatherBytes}, splits and traces), attention's softmax
   * statistics, and the library's checks. For those checks, a group-wide call sends each peer 8
   * bytes between threads and 1024 between processes. Between processes over NCCL, each view of an
   * exchange also has a label of 64 bytes.
   */
  public long auxiliaryBytesSent() {
    return totals.auxiliaryBytesSent();
  }

  /** Returns the time blocked in {@link Handle#await} after all peers had arrived. */
  public long communicationNanos() {
    return totals.communicationNanos();
  }

  /**
   * Returns the time blocked waiting for a slower rank. That includes the whole wait for a barrier,
   * an agreement or a split, since they move no payload.
   */
  public long idleNanos() {
    return totals.idleNanos();
  }

  /**
   * Returns the time inside {@link Communicator#span spans}, less the waits inside them. Nested
   * spans count once. The load imbalance is the largest of the ranks' values divided by their mean.
   */
  public long computeNanos() {
    return totals.computeNanos();
  }

  /** Returns what was added after an earlier snapshot of the same communicator. */
  public Meter since(Meter earlier) {
    return new Meter(totals.plus(-1, earlier.totals));
  }

  @Override
  public String toString() {
    return totals.toString().replace("Totals", "Meter");
  }
}
