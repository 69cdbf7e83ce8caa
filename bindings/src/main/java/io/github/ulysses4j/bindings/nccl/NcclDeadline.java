package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.internal.OsThread;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/** The deadline of one NCCL call, and the pauses between its polls. Any thread may use it. */
final class NcclDeadline {
  private static final Duration LONGEST = Duration.ofNanos(Long.MAX_VALUE);
  private static final long LONGEST_PAUSE_NANOS = 2_000_000;

  final String call;
  private final Duration timeout;
  private final long start = System.nanoTime();
  private volatile boolean callerInterrupted;

  NcclDeadline(String call, Duration timeout) {
    this.call = call;
    this.timeout = timeout.compareTo(LONGEST) > 0 ? LONGEST : timeout;
  }

  /**
   * Throws after a timeout or an interrupt. Otherwise pauses for an eighth of the time waited so
   * far, up to 2 ms, so that a short wait ends promptly and a long one uses little CPU.
   */
  void pause() {
    if (nanosLeft() <= 0) {
      throw new NcclTimeoutException(call, timeout);
    }
    if (callerInterrupted || Thread.currentThread().isInterrupted()) {
      throw interrupted();
    }
    LockSupport.parkNanos(Math.clamp((System.nanoTime() - start) / 8, 1, LONGEST_PAUSE_NANOS));
  }

  /**
   * Runs a call and its polls on one OS thread. For a virtual thread that is a helper thread. If
   * the virtual thread is interrupted, the helper's next pause throws, and the virtual thread's
   * interrupt flag stays set.
   */
  <T> T onOneOsThread(Supplier<T> callAndPolls) {
    return OsThread.blocking(callAndPolls, () -> callerInterrupted = true);
  }

  /** Waits for a call that runs on another thread. */
  void await(Future<?> result) {
    try {
      result.get(nanosLeft(), TimeUnit.NANOSECONDS);
    } catch (TimeoutException e) {
      throw new NcclTimeoutException(call, timeout);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw interrupted();
    } catch (ExecutionException e) {
      throw OsThread.unchecked(e.getCause() == null ? e : e.getCause());
    }
  }

  private long nanosLeft() {
    return timeout.toNanos() - (System.nanoTime() - start);
  }

  private NcclException interrupted() {
    return new NcclException(
        call,
        nccl_h.ncclInProgress(),
        "the thread was interrupted, and the communicator was aborted");
  }
}
