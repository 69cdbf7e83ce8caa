package io.github.ulysses4j.collectives;

import java.util.concurrent.CountDownLatch;
import org.jspecify.annotations.Nullable;

/** An issued {@link Operation}: runs and closes it, keeps its outcome, and meters waits for it. */
final class PendingCall implements Handle {
  /** How the time blocked on a call is metered once its peers have arrived. */
  enum Wait {
    COMMUNICATION,
    IDLE
  }

  private final Operation operation;
  private final Transport transport;
  private final Tally tally;
  private final Wait wait;
  private final CountDownLatch ended = new CountDownLatch(1);
  private volatile @Nullable Failure failure;

  PendingCall(Operation operation, Transport transport, Tally tally, Wait wait) {
    this.operation = operation;
    this.transport = transport;
    this.tally = tally;
    this.wait = wait;
  }

  /** The task for {@link Transport#enqueue}. */
  void run() {
    try (operation) {
      operation.run();
    } catch (Throwable t) {
      failure = transport.abort(t);
    } finally {
      ended.countDown();
    }
  }

  @Override
  public void await() {
    if (!isDone()) {
      block();
    }
    Failure outcome = failure;
    if (outcome != null) {
      throw outcome.toException();
    }
  }

  @Override
  public boolean isDone() {
    return ended.getCount() == 0;
  }

  private void block() {
    long start = System.nanoTime();
    long peerWaitBefore = transport.peerWaitNanos();
    // The abort ends the call soon, and until then peers may be reading this rank's tensors.
    Waits.despiteInterrupts(ended::await, interrupt -> failure = transport.abort(interrupt));
    long peerWait = transport.peerWaitNanos() - peerWaitBefore;
    long blocked = Math.max(0, System.nanoTime() - start);
    long idle = wait == Wait.IDLE ? blocked : Math.clamp(peerWait, 0, blocked);
    tally.update(meter -> meter.plusWait(blocked - idle, idle));
  }
}
