package io.github.ulysses4j.gpucheck;

import static java.util.Collections.max;
import static java.util.Collections.min;

import java.time.Duration;
import java.util.List;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** Shares the check's time among its steps, so that one that hangs leaves time for the others. */
final class TimeBudget {
  static final int DEFAULT_MINUTES = 45;

  // For starting this JVM, killing the last step and writing the archive.
  private static final Duration MARGIN = Duration.ofSeconds(15);
  private static final Duration LONGEST_STEP = Duration.ofMinutes(3);
  private static final Duration RESERVED_PER_STEP = Duration.ofSeconds(10);
  // The survey is the first to read cuBLAS and NCCL, about a gigabyte, from the disk.
  private static final Duration SURVEY = Duration.ofMinutes(2);
  private static final Duration EMULATED_STEP = Duration.ofHours(1);
  private static final Duration ENDLESS = Duration.ofDays(365);

  private final LongSupplier nanos;
  private final long start;
  private final @Nullable Duration total;
  private volatile @Nullable Duration stepLimit;

  /**
   * Starts the clock.
   *
   * @param total the value of {@code --minutes}, which limits the whole check
   * @param stepLimit the value of {@code --limit}, which limits each step and removes the default
   *     total
   */
  TimeBudget(LongSupplier nanos, @Nullable Duration total, @Nullable Duration stepLimit) {
    this.nanos = nanos;
    this.total = total;
    this.stepLimit = stepLimit;
    start = nanos.getAsLong();
  }

  /** Gives each step an hour and removes the default total, since the emulator is slow. */
  void relaxForEmulator() {
    if (stepLimit == null) {
      stepLimit = EMULATED_STEP;
    }
  }

  Duration elapsed() {
    return Duration.ofNanos(nanos.getAsLong() - start);
  }

  Duration forSurvey() {
    return min(List.of(left(), max(List.of(limit(SURVEY), SURVEY))));
  }

  /** Returns a step's time limit, keeping time for {@code laterSteps} more to run in sequence. */
  Duration forStep(int laterSteps) {
    Duration spare = left().minus(RESERVED_PER_STEP.multipliedBy(laterSteps));
    Duration equalShare = left().dividedBy(laterSteps + 1);
    return min(List.of(max(List.of(spare, equalShare)), limit(LONGEST_STEP)));
  }

  /** Applies the user's limits to a default limit. The result is not positive once time is up. */
  Duration limit(Duration usual) {
    Duration chosen = stepLimit;
    return min(List.of(left(), chosen == null ? usual : chosen));
  }

  private Duration left() {
    Duration byDefault = stepLimit == null ? Duration.ofMinutes(DEFAULT_MINUTES) : ENDLESS;
    return (total == null ? byDefault : total).minus(MARGIN).minus(elapsed());
  }
}
