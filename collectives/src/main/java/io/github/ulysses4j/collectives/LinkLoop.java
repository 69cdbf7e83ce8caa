package io.github.ulysses4j.collectives;

import static java.util.concurrent.TimeUnit.MICROSECONDS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * The events of a {@link LinkWorld}, and the way that its thread waits for them. Any thread may
 * post; the rest is for that thread.
 */
final class LinkLoop {
  /** How soon an event is expected, which sets how hard a {@link PolledLink} is polled. */
  enum Pace {
    /** Payload is under way, and may move only during polls. */
    MOVING(MILLISECONDS.toNanos(20), MICROSECONDS.toNanos(200)),
    /** A round waits for a peer, which may be computing on the same cores. */
    WAITING(MICROSECONDS.toNanos(200), MICROSECONDS.toNanos(500)),
    RESTING(0, MILLISECONDS.toNanos(20));

    private final long spinNanos;
    private final long longestPauseNanos;

    Pace(long spinNanos, long longestPauseNanos) {
      this.spinNanos = spinNanos;
      this.longestPauseNanos = longestPauseNanos;
    }
  }

  private static final long SHORTEST_PAUSE_NANOS = MICROSECONDS.toNanos(20);

  private final Link link;
  private final Queue<Runnable> events = new ConcurrentLinkedQueue<>();
  private volatile @Nullable Thread sleeper;
  private long lastEventAt = System.nanoTime();

  LinkLoop(Link link) {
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
    }
    return event;
  }

  /** Returns once there is an event, or after about this long. */
  void await(Pace pace, long nanos) {
    long start = System.nanoTime();
    for (long now = start; events.isEmpty() && now - start < nanos; now = System.nanoTime()) {
      if (link instanceof PolledLink polled) {
        polled.poll();
        pauseBetweenPolls(pace, now - lastEventAt);
      } else {
        sleep(nanos - (now - start));
      }
    }
  }

  /** A pause is a small share of the quiet before it, and so adds as little to any wait. */
  @SuppressWarnings("ThreadPriorityCheck") // a peer that shares this core must get to move too
  private void pauseBetweenPolls(Pace pace, long quietNanos) {
    if (quietNanos >= pace.spinNanos) {
      sleep(Math.clamp(quietNanos / 8, SHORTEST_PAUSE_NANOS, pace.longestPauseNanos));
    } else if (events.isEmpty()) {
      Thread.yield();
    }
  }

  private void sleep(long nanos) {
    sleeper = Thread.currentThread();
    if (events.isEmpty()) {
      LockSupport.parkNanos(nanos);
    }
    sleeper = null;
    Thread.interrupted(); // it means nothing to this thread, and would end every later sleep
  }
}
