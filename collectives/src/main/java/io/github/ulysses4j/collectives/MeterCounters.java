package io.github.ulysses4j.collectives;

import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** A communicator's running {@link Meter}. It feeds its ancestors' too. Any thread may use it. */
final class MeterCounters {
  private final @Nullable MeterCounters parent;
  private final AtomicReference<Meter> meter = new AtomicReference<>(Meter.ZERO);

  MeterCounters(@Nullable MeterCounters parent) {
    this.parent = parent;
  }

  Meter snapshot() {
    return meter.get();
  }

  void update(UnaryOperator<Meter> change) {
    updateBelow(null, change);
  }

  /** Changes this meter and its ancestors', but not the limit's or those above it. */
  void updateBelow(@Nullable MeterCounters limit, UnaryOperator<Meter> change) {
    for (MeterCounters tally = this; tally != null && tally != limit; tally = tally.parent) {
      tally.meter.updateAndGet(change);
    }
  }

  /** Returns this tally or its nearest ancestor that passes the test, if any does. */
  @Nullable MeterCounters firstThat(Predicate<MeterCounters> test) {
    MeterCounters tally = this;
    while (tally != null && !test.test(tally)) {
      tally = tally.parent;
    }
    return tally;
  }
}
