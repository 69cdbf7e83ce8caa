package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.SharedFailure;
import java.util.function.Supplier;

/**
 * A point cannot be measured, and the sweep continues. It is thrown only where no other rank is
 * left waiting for the thrower.
 */
final class PointSkippedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final SweepPointResult.Status status;

  PointSkippedException(SweepPointResult.Status status, String reason) {
    super(reason);
    this.status = status;
  }

  /** Returns a check's result, or skips the point if all ranks refuse it as bad input. */
  static <T> T unless(SweepPointResult.Status status, Supplier<T> check) {
    try {
      return check.get();
    } catch (SharedFailure e) {
      if (e.status() != Failures.BAD_INPUT) {
        throw e;
      }
      throw new PointSkippedException(status, Failures.describe(e));
    }
  }

  SweepPointResult.Status status() {
    return status;
  }
}
