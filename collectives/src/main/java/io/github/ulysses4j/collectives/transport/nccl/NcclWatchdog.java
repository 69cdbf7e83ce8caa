package io.github.ulysses4j.collectives.transport.nccl;

import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Optional;
import java.util.Queue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/**
 * The watchdog thread of one rank, and the NCCL rounds that are not yet known to have succeeded.
 * The thread polls those rounds for errors, differing fingerprints and the timeout. When the world
 * fails, the thread aborts NCCL. The abort ends waiting kernels with wrong data, so their rounds
 * never count as succeeded, and {@link #checkResults} throws from then on.
 *
 * <p>An {@link NcclChannel} owns it. Any thread may use it.
 */
final class NcclWatchdog {
  private static final long POLL_NANOS = Duration.ofMillis(10).toNanos();

  /** After an error from NCCL, how long to wait for fingerprints that may explain the error. */
  private static final long DIAGNOSIS_NANOS = Duration.ofMillis(500).toNanos();

  private final NcclComm comm;
  private final WorldHealth health;
  private final long timeoutNanos;
  private final Queue<InFlightRound> inFlight = new ArrayDeque<>();
  private final Thread thread;
  private volatile boolean stopping;
  private boolean aborting;
  private Supplier<Optional<WorldFailure>> otherCheck = Optional::empty;

  NcclWatchdog(NcclComm comm, WorldHealth health, Duration timeout) {
    this.comm = comm;
    this.health = health;
    this.timeoutNanos = TimeUnit.NANOSECONDS.convert(timeout);
    this.thread = ThreadSupport.daemon("watchdog-" + comm.rank(), this::watch);
    thread.start();
    health.onFailure(() -> LockSupport.unpark(thread));
  }

  synchronized void add(InFlightRound round) {
    inFlight.add(round);
    if (inFlight.size() == 1) {
      LockSupport.unpark(thread);
    }
  }

  /** See {@link Transport#watch}. */
  synchronized void watchAlso(Supplier<Optional<WorldFailure>> check) {
    otherCheck = check;
  }

  /** Blocks a host that is this many rounds ahead of its GPU, as a full launch queue would. */
  void awaitFewerThan(int rounds) {
    while (count() >= rounds) {
      checkResults();
      LockSupport.parkNanos(POLL_NANOS / 10);
    }
  }

  /** See {@link Transport#checkResults}. */
  synchronized void checkResults() {
    poll();
    if (!inFlight.isEmpty()) {
      health.check();
    }
  }

  /**
   * Fails the world after an error from NCCL or the device. If fingerprints show that the ranks
   * disagreed, that is reported instead, since it is the cause.
   */
  synchronized WorldFailure failWith(RuntimeException error) {
    long start = System.nanoTime();
    try {
      while (!health.hasFailed()) {
        firstDisagreement().ifPresent(health::fail);
        if (inFlight.stream().noneMatch(InFlightRound::awaitsFingerprints)
            || System.nanoTime() - start >= DIAGNOSIS_NANOS) {
          break;
        }
        LockSupport.parkNanos(POLL_NANOS);
      }
    } catch (RuntimeException deviceFault) {
      // The fingerprints cannot be read, so the error itself is reported.
    }
    String message = "Rank %d lost its peers: %s".formatted(comm.rank(), error.getMessage());
    return health.fail(new WorldFailure(WorldFailure.UNKNOWN_RANK, message, error));
  }

  /** Ends the watchdog. If the world has failed, NCCL has been aborted when this returns. */
  void close() {
    stopping = true;
    LockSupport.unpark(thread);
    ThreadSupport.despiteInterrupts(thread::join, _ -> {});
    if (health.hasFailed()) {
      abortNccl();
    }
    synchronized (this) {
      inFlight.forEach(InFlightRound::close);
    }
  }

  private synchronized int count() {
    return inFlight.size();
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
      abortNccl();
    }
  }

  private void abortNccl() {
    synchronized (this) {
      poll();
      aborting = true;
    }
    comm.abort();
  }

  private synchronized void poll() {
    try {
      while (!aborting && !inFlight.isEmpty() && hasSucceeded(inFlight.element())) {
        inFlight.remove().close();
      }
    } catch (RuntimeException e) {
      failWith(e);
    }
  }

  private boolean hasSucceeded(InFlightRound round) {
    boolean finished = round.hasFinished();
    Optional<WorldFailure> disagreement =
        round.disagreement().map(InFlightRound.Disagreement::failure);
    // Errors are polled after the events, because an error also ends the round's kernels.
    comm.asyncError()
        .ifPresent(
            error -> {
              throw error;
            });
    disagreement
        .or(() -> finished ? Optional.empty() : otherCheck.get())
        .or(() -> finished ? Optional.empty() : round.checkTimeout(timeoutNanos))
        .ifPresent(health::fail);
    return finished && disagreement.isEmpty();
  }

  private Optional<WorldFailure> firstDisagreement() {
    // Fingerprints that the error cut short explain nothing.
    return inFlight.stream()
        .flatMap(round -> round.disagreement().stream())
        .filter(InFlightRound.Disagreement::readable)
        .map(InFlightRound.Disagreement::failure)
        .findFirst();
  }
}
