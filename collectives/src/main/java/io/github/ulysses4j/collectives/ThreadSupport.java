package io.github.ulysses4j.collectives;

import java.util.function.Consumer;

/** Waits that must finish even if the thread is interrupted. */
final class ThreadSupport {
  /** A wait that may be started again. */
  interface Blocking {
    void await() throws InterruptedException;
  }

  private ThreadSupport() {}

  /** Waits to the end. Each interrupt is reported, and the thread's status is then restored. */
  static void despiteInterrupts(Blocking wait, Consumer<InterruptedException> onInterrupt) {
    boolean interrupted = false;
    try {
      while (true) {
        try {
          wait.await();
          return;
        } catch (InterruptedException e) {
          interrupted = true;
          onInterrupt.accept(e);
        }
      }
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
