package io.github.ulysses4j.collectives.transport.nccl;

import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Event;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One round on the communication stream, from just before its launch until it is known to have
 * succeeded. The communication thread marks its stages, and the {@link NcclWatchdog} polls them.
 */
final class InFlightRound implements AutoCloseable {
  /** A difference in the fingerprints. It is not {@code readable} if a peer sent other bytes. */
  record Disagreement(WorldFailure failure, boolean readable) {}

  private record Check(Event arrived, Supplier<Optional<Disagreement>> verdict) {}

  private final Device stream;
  private final Supplier<WorldFailure> onTimeout;
  private final Event reached;
  private volatile @Nullable Check check;
  private volatile @Nullable Event finished;
  private boolean compared;
  private Optional<Disagreement> verdict = Optional.empty();
  private boolean running;
  private long runningSince;

  InFlightRound(Device stream, Supplier<WorldFailure> onTimeout) {
    this.stream = stream;
    this.onTimeout = onTimeout;
    this.reached = stream.record();
  }

  /** Marks that the peers' fingerprints can be compared once the stream has come this far. */
  void markFingerprints(Supplier<Optional<Disagreement>> verdict) {
    check = new Check(stream.record(), verdict);
  }

  void markLaunched() {
    finished = stream.record();
  }

  /** Returns a difference in the fingerprints, if they have arrived and show one. */
  Optional<Disagreement> disagreement() {
    Check pending = check;
    if (!compared && pending != null && pending.arrived().isDone()) {
      verdict = pending.verdict().get();
      compared = true;
    }
    return verdict;
  }

  boolean awaitsFingerprints() {
    return check != null && !compared;
  }

  boolean hasFinished() {
    Event end = finished;
    return end != null && end.isDone();
  }

  /** The time counts from when the stream reaches this round, so earlier work does not count. */
  Optional<WorldFailure> checkTimeout(long timeoutNanos) {
    if (!running && reached.isDone()) {
      running = true;
      runningSince = System.nanoTime();
    }
    return running && System.nanoTime() - runningSince >= timeoutNanos
        ? Optional.of(onTimeout.get())
        : Optional.empty();
  }

  @Override
  public void close() {
    Check pending = check;
    try (reached;
        Event _ = finished) {
      if (pending != null) {
        pending.arrived().close();
      }
    }
  }
}
