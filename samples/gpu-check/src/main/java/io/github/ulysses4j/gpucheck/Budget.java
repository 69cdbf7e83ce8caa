package io.github.ulysses4j.gpucheck;

import java.time.Duration;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** Shares 8 minutes among the steps, so that one that hangs leaves time for the others. */
final class Budget {
  // Leaves time for starting this JVM, and for killing the last step.
  private static final Duration TOTAL = Duration.ofMinutes(8).minusSeconds(15);
  private static final Duration ALL_TIMINGS = Duration.ofSeconds(100);
  private static final Duration LONGEST_STEP = Duration.ofSeconds(45);
  private static final Duration LONGEST_SUITE = Duration.ofSeconds(150);
  private static final Duration KEPT_FOR_A_SUITE = Duration.ofSeconds(15);
  private static final Duration EMULATED_SUITE = Duration.ofHours(1);

  private final LongSupplier nanos;
  private final long start;
  private volatile @Nullable Duration fixed;

  /** Starts the clock. With a fixed limit, each step has that long and there is no total. */
  Budget(LongSupplier nanos, @Nullable Duration fixed) {
    this.nanos = nanos;
    this.fixed = fixed;
    start = nanos.getAsLong();
  }

  /** Drops the total, for the emulator. */
  void lift() {
    if (fixed == null) {
      fixed = EMULATED_SUITE;
    }
  }

  Duration elapsed() {
    return Duration.ofNanos(nanos.getAsLong() - start);
  }

  Duration forSurvey() {
    Duration each = fixed;
    return each == null ? LONGEST_STEP : max(each, LONGEST_STEP);
  }

  /** Returns the limit of a suite after which so many more will run, one after another. */
  Duration forSuite(int laterTurns, boolean timingsFollow) {
    Duration each = fixed;
    if (each != null) {
      return each;
    }
    Duration left = TOTAL.minus(elapsed()).minus(timingsFollow ? ALL_TIMINGS : Duration.ZERO);
    Duration spare = left.minus(KEPT_FOR_A_SUITE.multipliedBy(laterTurns));
    return min(max(spare, left.dividedBy(laterTurns + 1)), LONGEST_SUITE);
  }

  Duration forTiming() {
    Duration each = fixed;
    return each == null ? min(TOTAL.minus(elapsed()), LONGEST_STEP) : each;
  }

  private static Duration min(Duration a, Duration b) {
    return a.compareTo(b) < 0 ? a : b;
  }

  private static Duration max(Duration a, Duration b) {
    return a.compareTo(b) > 0 ? a : b;
  }
}
