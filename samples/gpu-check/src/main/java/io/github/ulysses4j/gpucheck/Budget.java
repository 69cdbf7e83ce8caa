package io.github.ulysses4j.gpucheck;

import java.time.Duration;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** Shares the check's time among its steps, so that one that hangs leaves time for the others. */
final class Budget {
  static final int DEFAULT_MINUTES = 30;

  // For starting this JVM, killing the last step and writing the archive.
  private static final Duration MARGIN = Duration.ofSeconds(15);
  private static final Duration LONGEST_STEP = Duration.ofMinutes(3);
  private static final Duration KEPT_FOR_A_STEP = Duration.ofSeconds(10);
  // The survey is the first to read cuBLAS and NCCL, about a gigabyte, from the disk.
  private static final Duration SURVEY = Duration.ofMinutes(2);
  private static final Duration EMULATED_STEP = Duration.ofHours(1);
  private static final Duration ENDLESS = Duration.ofDays(365);

  private final LongSupplier nanos;
  private final long start;
  private final @Nullable Duration total;
  private volatile @Nullable Duration fixed;

  /**
   * Starts the clock.
   *
   * @param total the user's limit for all
   * @param fixed the user's limit for each step, with which there is no default total
   */
  Budget(LongSupplier nanos, @Nullable Duration total, @Nullable Duration fixed) {
    this.nanos = nanos;
    this.total = total;
    this.fixed = fixed;
    start = nanos.getAsLong();
  }

  /** Drops the default limits, for the emulator. */
  void lift() {
    if (fixed == null) {
      fixed = EMULATED_STEP;
    }
  }

  Duration elapsed() {
    return Duration.ofNanos(nanos.getAsLong() - start);
  }

  Duration forSurvey() {
    return min(left(), max(limit(SURVEY), SURVEY));
  }

  /** Returns the limit of a step after which so many more will run, one after another. */
  Duration forStep(int laterTurns) {
    Duration spare = left().minus(KEPT_FOR_A_STEP.multipliedBy(laterTurns));
    return min(max(spare, left().dividedBy(laterTurns + 1)), limit(LONGEST_STEP));
  }

  /**
   * Returns the limit of something that usually has this one. It is not positive once time is up.
   */
  Duration limit(Duration usual) {
    Duration each = fixed;
    return min(left(), each == null ? usual : each);
  }

  private Duration left() {
    Duration byDefault = fixed == null ? Duration.ofMinutes(DEFAULT_MINUTES) : ENDLESS;
    return (total == null ? byDefault : total).minus(MARGIN).minus(elapsed());
  }

  private static Duration min(Duration a, Duration b) {
    return a.compareTo(b) < 0 ? a : b;
  }

  private static Duration max(Duration a, Duration b) {
    return a.compareTo(b) > 0 ? a : b;
  }
}
