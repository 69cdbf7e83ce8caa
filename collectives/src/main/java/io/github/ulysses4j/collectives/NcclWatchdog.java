package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.nccl.NcclComm;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Optional;
import java.util.Queue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/**
 * A rank's NCCL rounds that are not yet known to have succeeded, and the watchdog thread that
 * follows them. When the world fails, the watchdog aborts NCCL. That ends the kernels with wrong
 * data, so the rounds then stay here for good, and {@link #checkResults} throws from then on.
 *
 * <p>An {@link NcclChannel} owns it. Any thread may use it.
 */
final class NcclWatchdog {
  private static final long POLL_NANOS = Duration.ofMillis(10).toNanos();

  /** How long an error of NCCL's waits for fingerprints, which may explain it. */
  private static final long DIAGNOSIS_NANOS = Duration.ofMillis(500).toNanos();

  private final NcclComm comm;
  private final WorldHealth health;
  private final long timeoutNanos;
  private final Queue<InFlightRound> flights = new ArrayDeque<>();
  private final Thread watchdog;
  private volatile boolean stopping;
  private boolean aborting;
  private Supplier<Optional<WorldFailure>> otherCheck = Optional::empty;

  NcclWatchdog(NcclComm comm, WorldHealth health, Duration timeout) {
    this.comm = comm;
    this.health = health;
    this.timeoutNanos = TimeUnit.NANOSECONDS.convert(timeout);
    this.watchdog =
        Thread.ofPlatform()
            .name("ulysses4j-watchdog-" + comm.rank())
            .daemon()
            .inheritInheritableThreadLocals(false)
            .unstarted(this::watch);
    watchdog.start();
    health.onFailure(() -> LockSupport.unpark(watchdog));
  }

  synchronized void add(InFlightRound flight) {
    flights.add(flight);
    if (flights.size() == 1) {
      LockSupport.unpark(watchdog);
    }
  }

  /** See {@link Transport#watch}. */
  synchronized void watchAlso(Supplier<Optional<WorldFailure>> check) {
    otherCheck = check;
  }

  /** Holds back a host that is this many rounds ahead of its GPU, as a full launch queue does. */
  void awaitFewerThan(int rounds) {
    while (count() >= rounds) {
      checkResults();
      LockSupport.parkNanos(POLL_NANOS / 10);
    }
  }

  /** See {@link Transport#checkResults}. */
  synchronized void checkResults() {
    poll();
    if (!flights.isEmpty()) {
      health.check();
    }
  }

  /** Fails the world for an error of NCCL's or the device's, with the best reason to be had. */
  synchronized WorldFailure failFor(RuntimeException error) {
    long start = System.nanoTime();
    try {
      while (!health.hasFailed()) {
        firstDisagreement().ifPresent(health::fail);
        if (flights.stream().noneMatch(InFlightRound::awaitsFingerprints)
            || System.nanoTime() - start >= DIAGNOSIS_NANOS) {
          break;
        }
        LockSupport.parkNanos(POLL_NANOS);
      }
    } catch (RuntimeException deviceFault) {
      // The error itself is then the best reason.
    }
    String message = "Rank %d lost its peers: %s".formatted(comm.rank(), error.getMessage());
    return health.fail(new WorldFailure(WorldFailure.UNKNOWN_RANK, message, error));
  }

  /** Ends the watchdog. If the world has failed, NCCL has been aborted when this returns. */
  void close() {
    stopping = true;
    LockSupport.unpark(watchdog);
    ThreadSupport.despiteInterrupts(watchdog::join, _ -> {});
    if (health.hasFailed()) {
      abort();
    }
    synchronized (this) {
      flights.forEach(InFlightRound::close);
    }
  }

  private synchronized int count() {
    return flights.size();
  }

  private void watch() {
    while (!stopping && !health.hasFailed()) {
      if (count() == 0) {
        LockSupport.park();
      } else {
        LockSupport.parkNanos(POLL_NANOS);
        poll();
      }
    }
    if (health.hasFailed()) {
      abort();
    }
  }

  private void abort() {
    synchronized (this) {
      poll();
      aborting = true;
    }
    comm.abort();
  }

  private synchronized void poll() {
    try {
      while (!aborting && !flights.isEmpty() && hasSucceeded(flights.element())) {
        flights.remove().close();
      }
    } catch (RuntimeException e) {
      failFor(e);
    }
  }

  private boolean hasSucceeded(InFlightRound flight) {
    boolean finished = flight.hasFinished();
    Optional<WorldFailure> disagreement =
        flight.disagreement().map(InFlightRound.Disagreement::failure);
    // Asked last, since an error can end the work too.
    comm.asyncError()
        .ifPresent(
            error -> {
              throw error;
            });
    disagreement
        .or(() -> finished ? Optional.empty() : otherCheck.get())
        .or(() -> finished ? Optional.empty() : flight.lateness(timeoutNanos))
        .ifPresent(health::fail);
    return finished && disagreement.isEmpty();
  }

  private Optional<WorldFailure> firstDisagreement() {
    // Fingerprints that the error cut short explain nothing.
    return flights.stream()
        .flatMap(flight -> flight.disagreement().stream())
        .filter(InFlightRound.Disagreement::readable)
        .map(InFlightRound.Disagreement::failure)
        .findFirst();
  }
}
