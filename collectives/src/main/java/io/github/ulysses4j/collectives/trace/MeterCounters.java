package io.github.ulysses4j.collectives.trace;

import io.github.ulysses4j.collectives.Meter;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The running totals behind one communicator's {@link Meter}. What is added to a split's counters
 * is also added to those of the groups that it was split from. Any thread may use it.
 */
public final class MeterCounters {
  /** {@link Meter} says what each number means. */
  public record Totals(
      long calls,
      long bytesSent,
      long auxiliaryBytesSent,
      long communicationNanos,
      long idleNanos,
      long computeNanos) {
    /** Returns {@code this + sign * other}. */
    public Totals plus(int sign, Totals other) {
      return new Totals(
          calls + sign * other.calls,
          bytesSent + sign * other.bytesSent,
          auxiliaryBytesSent + sign * other.auxiliaryBytesSent,
          communicationNanos + sign * other.communicationNanos,
          idleNanos + sign * other.idleNanos,
          computeNanos + sign * other.computeNanos);
    }
  }

  private final @Nullable MeterCounters parent;
  private final AtomicReference<Totals> totals =
      new AtomicReference<>(new Totals(0, 0, 0, 0, 0, 0));

  public MeterCounters(@Nullable MeterCounters parent) {
    this.parent = parent;
  }

  public Totals totals() {
    return totals.get();
  }

  public void add(Totals more) {
    addBelow(null, more);
  }

  /** Adds to these counters and their ancestors', and stops before {@code limit}. */
  void addBelow(@Nullable MeterCounters limit, Totals more) {
    for (MeterCounters each = this; each != null && each != limit; each = each.parent) {
      each.totals.updateAndGet(old -> old.plus(1, more));
    }
  }

  /** Returns the first of these counters and their ancestors that passes the test, or null. */
  @Nullable MeterCounters firstThat(Predicate<MeterCounters> test) {
    MeterCounters each = this;
    while (each != null && !test.test(each)) {
      each = each.parent;
    }
    return each;
  }
}
