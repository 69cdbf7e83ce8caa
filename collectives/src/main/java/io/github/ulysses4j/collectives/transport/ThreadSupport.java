package io.github.ulysses4j.collectives.transport;

import java.util.concurrent.CompletionException;
import java.util.function.Consumer;

/** Makes the library's background threads, and waits in ways that an interrupt cannot cut short. */
public final class ThreadSupport {
  /** A wait that may be started again. */
  public interface Blocking {
    void await() throws InterruptedException;
  }

  private ThreadSupport() {}

  /** Returns what a future's task threw, without the wrapper that the future may have added. */
  public static Throwable unwrap(Throwable e) {
    return e instanceof CompletionException && e.getCause() != null ? e.getCause() : e;
  }

  /** Returns an unstarted daemon thread, whose name is {@code ulysses4j-} and this suffix. */
  public static Thread daemon(String suffix, Runnable task) {
    return Thread.ofPlatform()
        .name("ulysses4j-" + suffix)
        .daemon()
        .inheritInheritableThreadLocals(false)
        .unstarted(task);
  }

  /**
   * Waits to the end, and passes each interrupt to the consumer. Afterwards it restores the
   * thread's interrupt status.
   */
  public static void despiteInterrupts(Blocking wait, Consumer<InterruptedException> onInterrupt) {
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
