package io.github.ulysses4j.collectives.transport.link;

import static java.util.concurrent.TimeUnit.MICROSECONDS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.github.ulysses4j.collectives.Link;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * The event queue of a {@link LinkWorld}, and the way in which the world's thread waits for events.
 * Any thread may {@link #post}; only the world's thread calls the other methods.
 */
final class LinkEventLoop {
  /** How soon an event is expected, which sets how often a {@link PolledLink} is polled. */
  enum Pace {
    /** Payload is under way, and may move only during polls. */
    MOVING(MICROSECONDS.toNanos(200)),
    /** A round waits for a peer, which may be computing on the same cores. */
    WAITING(MICROSECONDS.toNanos(500)),
    RESTING(MILLISECONDS.toNanos(20));

    private final long longestPauseNanos;

    Pace(long longestPauseNanos) {
      this.longestPauseNanos = longestPauseNanos;
    }
  }

  /**
   * How long to poll without a pause. After that the thread sleeps and does not yield, because a
   * yield costs a whole time slice while a CPU kernel runs.
   */
  private static final long SPIN_NANOS = MICROSECONDS.toNanos(50);

  private static final long SHORTEST_PAUSE_NANOS = MICROSECONDS.toNanos(20);

  /** After this long with nothing completed, slow polls are no longer taken for progress. */
  private static final long STALL_NANOS = MILLISECONDS.toNanos(100);

  private final Link link;
  private final Queue<Runnable> events = new ConcurrentLinkedQueue<>();
  private volatile @Nullable Thread sleeper;
  private long lastEventAt = System.nanoTime();
  private long lastActiveAt = lastEventAt;
  private long quickestPollNanos = Integer.MAX_VALUE;

  LinkEventLoop(Link link) {
    this.link = link;
  }

  void post(Runnable event) {
    events.add(event);
    LockSupport.unpark(sleeper);
  }

  /** Returns the next event, or null if there is none now. */
  @Nullable Runnable next() {
    Runnable event = events.poll();
    if (event != null) {
      lastEventAt = System.nanoTime();
      lastActiveAt = lastEventAt;
    }
    return event;
  }

  /** Returns once there is an event, or after about this long. */
  void await(Pace pace, long nanos) {
    long start = System.nanoTime();
    for (long now = start; events.isEmpty() && now - start < nanos; now = System.nanoTime()) {
      if (link instanceof PolledLink polled) {
        pollAndPause(polled, pace, now);
      } else {
        sleep(nanos - (now - start));
      }
    }
  }

  private void pollAndPause(PolledLink polled, Pace pace, long start) {
    polled.poll();
    long end = System.nanoTime();
    quickestPollNanos = Math.min(quickestPollNanos, end - start);
    // MPI does not say that it has moved part of a message, but such a poll takes longer.
    boolean moved = end - start > 4 * quickestPollNanos + MICROSECONDS.toNanos(1);
    if (moved && pace == Pace.MOVING && end - lastEventAt < STALL_NANOS) {
      lastActiveAt = end;
    }
    long quiet = end - lastActiveAt;
    if (quiet >= SPIN_NANOS || pace == Pace.RESTING) {
      // A pause is an eighth of the quiet time before it, so it lengthens a wait by at most that
      // share.
      sleep(Math.clamp(quiet / 8, SHORTEST_PAUSE_NANOS, pace.longestPauseNanos));
    }
  }

  private void sleep(long nanos) {
    sleeper = Thread.currentThread();
    if (events.isEmpty()) {
      LockSupport.parkNanos(nanos);
    }
    sleeper = null;
    Thread.interrupted(); // clears the interrupt, which would cut every later sleep short
  }
}
