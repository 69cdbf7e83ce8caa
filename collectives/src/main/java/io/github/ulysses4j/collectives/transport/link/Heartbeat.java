package io.github.ulysses4j.collectives.transport.link;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.github.ulysses4j.collectives.transport.StallMessages;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;

/**
 * Distinguishes a busy peer from a lost one. Every {@link MessageHeader} counts as a heartbeat, and
 * carries a count of the sender's work. A round times out when a peer has sent no header for the
 * whole timeout, or when no rank's count has changed for that long. Only the thread of a {@link
 * LinkWorld} uses it.
 */
final class Heartbeat {
  private static final long NEVER = -1;

  private final int rank;
  private final Duration timeout;
  final long timeoutNanos;
  private final long beatNanos;
  private final long[] lastHeaderAt;
  private final long[] workCounts;
  private final boolean[] waiting;
  private long moved;
  private long readAt = System.nanoTime();
  private long now;
  private long lastBeatAt;
  private long lastWorkAt;
  private long roundStartedAt;

  Heartbeat(int rank, int size, Duration timeout) {
    this.rank = rank;
    this.timeout = timeout;
    this.timeoutNanos = NANOSECONDS.convert(timeout);
    this.beatNanos = Math.clamp(timeoutNanos / 8, MILLISECONDS.toNanos(1), SECONDS.toNanos(5));
    this.lastHeaderAt = new long[size];
    this.workCounts = new long[size];
    this.waiting = new boolean[size];
    Arrays.fill(lastHeaderAt, NEVER);
  }

  /** Returns the longest that the thread may go without a {@link #tick}. */
  long tickNanos() {
    return Math.min(beatNanos, MILLISECONDS.toNanos(100));
  }

  /**
   * Advances the clock, and returns whether it is time to send a heartbeat. The count {@code
   * computed} grows while this rank computes. If the rank is {@code busy}, the tick itself counts
   * as work.
   */
  boolean tick(long computed, boolean busy) {
    long time = System.nanoTime();
    // A pause of this process, or of the whole job, is not the silence of a peer.
    now += Math.min(time - readAt, 4 * tickNanos());
    readAt = time;
    moved += busy ? 1 : 0;
    recordWork(rank, computed + moved);
    boolean due = now - lastBeatAt >= beatNanos;
    lastBeatAt = due ? now : lastBeatAt;
    return due;
  }

  long now() {
    return now;
  }

  /** Returns a header that carries this rank's state. */
  MessageHeader header(boolean payload, int length, int maxMessageBytes) {
    return new MessageHeader(payload, length, maxMessageBytes, waiting[rank], workCounts[rank]);
  }

  void beginRound() {
    waiting[rank] = true;
    roundStartedAt = now;
    lastWorkAt = now;
  }

  void endRound() {
    waiting[rank] = false;
    countMove();
  }

  void countMove() {
    moved++;
  }

  void onHeader(int peer, MessageHeader header) {
    lastHeaderAt[peer] = now;
    waiting[peer] = header.waiting();
    recordWork(peer, header.work());
  }

  /**
   * Returns a failure if the current round has timed out. {@code open} lists the peers that have
   * not left the world.
   */
  Optional<WorldFailure> timedOut(String call, List<Integer> awaited, List<Integer> open) {
    List<Integer> silent =
        open.stream()
            .filter(
                peer ->
                    now - (lastHeaderAt[peer] == NEVER ? roundStartedAt : lastHeaderAt[peer])
                        >= timeoutNanos)
            .toList();
    if (awaited.isEmpty() || (silent.isEmpty() && now - lastWorkAt < timeoutNanos)) {
      return Optional.empty();
    }
    String seconds = StallMessages.seconds(timeout);
    List<Integer> atFault = silent.isEmpty() ? absentAmong(awaited, open) : silent;
    String reason =
        silent.isEmpty()
            ? "no rank showed a sign of work for %s s, and %s"
                .formatted(
                    seconds,
                    atFault.isEmpty()
                        ? "all are in calls, which may be in different orders"
                        : StallMessages.listRanks(atFault) + " never arrived")
            : "%s gave no sign of life for %s s"
                .formatted(StallMessages.listRanks(silent), seconds);
    int blamed = atFault.isEmpty() ? WorldFailure.UNKNOWN_RANK : atFault.getFirst();
    String where = call + ", waiting for " + StallMessages.listRanks(awaited);
    return Optional.of(StallMessages.timeout(blamed, rank, where, reason));
  }

  /**
   * Returns the peers that are in no round, and prefers awaited ones. A peer that is in a round is
   * not at fault, since it waits for another rank.
   */
  private List<Integer> absentAmong(List<Integer> awaited, List<Integer> open) {
    List<Integer> near = awaited.stream().filter(peer -> !waiting[peer]).toList();
    return near.isEmpty() ? open.stream().filter(peer -> !waiting[peer]).toList() : near;
  }

  private void recordWork(int worker, long work) {
    if (work != workCounts[worker]) {
      workCounts[worker] = work;
      lastWorkAt = now;
    }
  }
}
