package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Device;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/**
 * Runs tasks in the order given. Its daemon thread starts with the first task, and ends when its
 * last user releases it. Any thread may use it.
 */
final class CommunicationThread {
  /** Also guards each instance's count of users. */
  private static final Map<Device, CommunicationThread> SHARED = new HashMap<>();

  private final int rank;
  private final boolean inline;
  private final Queue<Runnable> tasks = new ArrayDeque<>();
  private @Nullable Thread thread;
  private int users = 1;
  private boolean stopping;

  /** With {@code inline}, for a rank that has no peer to wait for, callers run their own tasks. */
  CommunicationThread(int rank, boolean inline) {
    this.rank = rank;
    this.inline = inline;
  }

  /**
   * Returns the one thread of all NCCL worlds on a device. With a thread each, two ranks could
   * queue the kernels of two worlds in opposite orders, and those would wait for each other.
   */
  static CommunicationThread sharedBy(Device device, int rank) {
    synchronized (SHARED) {
      CommunicationThread shared = SHARED.get(device);
      if (shared == null) {
        shared = new CommunicationThread(rank, false);
        SHARED.put(device, shared);
      } else {
        shared.users++;
      }
      return shared;
    }
  }

  /** Queues a task that does not throw. */
  synchronized void submit(Runnable task) {
    if (inline) {
      task.run();
      return;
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
  }

  synchronized boolean isCurrent() {
    return Thread.currentThread().equals(thread);
  }

  /** Each user calls this once, when its tasks have ended. */
  void release() {
    synchronized (SHARED) {
      if (--users > 0) {
        return;
      }
      SHARED.values().remove(this);
    }
    Thread running;
    synchronized (this) {
      stopping = true;
      running = thread;
      notifyAll();
    }
    if (running != null) {
      ThreadSupport.despiteInterrupts(running::join, _ -> {});
    }
  }

  private void work() {
    for (Runnable task = next(); task != null; task = next()) {
      task.run();
    }
  }

  private synchronized @Nullable Runnable next() {
    ThreadSupport.despiteInterrupts(this::awaitTaskOrStop, _ -> {});
    return tasks.poll();
  }

  private synchronized void awaitTaskOrStop() throws InterruptedException {
    while (tasks.isEmpty() && !stopping) {
      wait();
    }
  }
}
