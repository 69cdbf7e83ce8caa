package io.github.ulysses4j.collectives.transport.thread;

import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/** A timeout that starts again whenever a count of progress changes. One thread uses it. */
final class ProgressTimeout {
  private static final long SHORTEST_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(1);
  private static final long LONGEST_PAUSE_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final long timeoutNanos;
  private final LongSupplier progress;
  private long seen;
  private long seenAt = System.nanoTime();

  ProgressTimeout(Duration timeout, LongSupplier progress) {
    this.timeoutNanos = TimeUnit.NANOSECONDS.convert(timeout);
    this.progress = progress;
    this.seen = progress.getAsLong();
  }

  /** Returns how long to sleep between polls of the count, since nothing signals progress. */
  long pauseNanos() {
    return Math.clamp(timeoutNanos / 8, SHORTEST_PAUSE_NANOS, LONGEST_PAUSE_NANOS);
  }

  boolean hasExpired() {
    long now = System.nanoTime();
    long latest = progress.getAsLong();
    if (latest != seen) {
      seen = latest;
      seenAt = now;
    }
    return now - seenAt >= timeoutNanos;
  }
}
