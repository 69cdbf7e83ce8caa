package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import java.util.concurrent.CountDownLatch;
import org.jspecify.annotations.Nullable;

/** The host's part of a call. It runs the work, keeps the outcome, and meters the waits for it. */
final class HostCall implements QueuedCall {

  private final Runnable work;
  private final Transport transport;
  private final @Nullable CallTimer timer;
  private final CountDownLatch ended = new CountDownLatch(1);
  private volatile @Nullable WorldFailure failure;

  /** With no timer, waits are not metered here. */
  HostCall(Runnable work, Transport transport, @Nullable CallTimer timer) {
    this.work = work;
    this.transport = transport;
    this.timer = timer;
  }

  @Override
  public void run() {
    try {
      work.run();
    } catch (Throwable t) {
      failure = transport.abort(t);
    } finally {
      ended.countDown();
    }
  }

  @Override
  public void await() {
    if (timer != null && !isDone()) {
      CallTimer.Recorder recorder = timer.beginWait(false);
      long start = System.nanoTime();
      long peerWaitBefore = transport.peerWaitNanos();
      awaitQuietly();
      long peerWait = transport.peerWaitNanos() - peerWaitBefore;
      recorder.record(start, System.nanoTime(), peerWait);
    } else {
      awaitQuietly();
    }
    WorldFailure outcome = failure;
    if (outcome != null) {
      throw outcome.toException();
    }
  }

  @Override
  public void awaitQuietly() {
    if (!isDone()) {
      // Keep waiting after an interrupt. The abort ends the call soon, and until then peers may be
      // reading this rank's tensors.
      ThreadSupport.despiteInterrupts(
          ended::await, interrupt -> failure = transport.abort(interrupt));
    }
  }

  @Override
  public boolean isDone() {
    return ended.getCount() == 0;
  }
}
