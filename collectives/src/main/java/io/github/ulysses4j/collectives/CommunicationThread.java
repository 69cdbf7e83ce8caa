package io.github.ulysses4j.collectives;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Runs one world rank's tasks in the order given. Its daemon thread starts with the first task. The
 * rank's world transport owns it and its splits share it. Any thread may use it.
 */
final class CommunicationThread {
  private final int rank;
  private final boolean inline;
  private final Queue<Runnable> tasks = new ArrayDeque<>();
  private @Nullable Thread thread;
  private long submitted;
  private long finished;
  private boolean stopping;

  /** With {@code inline}, for a rank that has no peer to wait for, callers run their own tasks. */
  CommunicationThread(int rank, boolean inline) {
    this.rank = rank;
    this.inline = inline;
  }

  /** Queues a task that does not throw, and returns a ticket for {@link #await}. */
  synchronized long submit(Runnable task) {
    if (stopping) {
      throw new IllegalStateException(
          "Rank %d has closed its world. Keep the world open while its splits are in use."
              .formatted(rank));
    }
    if (inline) {
      task.run();
      return finished;
    }
    if (thread == null) {
      thread =
          Thread.ofPlatform()
              .name("ulysses4j-communication-" + rank)
              .daemon()
              .inheritInheritableThreadLocals(false)
              .start(this::work);
    }
    tasks.add(task);
    notifyAll();
    return ++submitted;
  }

  synchronized void await(long ticket) throws InterruptedException {
    while (finished < ticket) {
      wait();
    }
  }

  /** Refuses new tasks, finishes the queued ones, and ends the thread. */
  void stop(Consumer<InterruptedException> onInterruptWhileBusy) {
    Thread running;
    long last;
    synchronized (this) {
      stopping = true;
      running = thread;
      last = submitted;
      notifyAll();
    }
    Waits.despiteInterrupts(() -> await(last), onInterruptWhileBusy);
    if (running != null) {
      Waits.despiteInterrupts(running::join, _ -> {});
    }
  }

  private void work() {
    for (Runnable task = next(); task != null; task = next()) {
      try {
        task.run();
      } finally {
        synchronized (this) {
          finished++;
          notifyAll();
        }
      }
    }
  }

  private synchronized @Nullable Runnable next() {
    Waits.despiteInterrupts(this::awaitTaskOrStop, _ -> {});
    return tasks.poll();
  }

  private synchronized void awaitTaskOrStop() throws InterruptedException {
    while (tasks.isEmpty() && !stopping) {
      wait();
    }
  }
}
