package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.memory.Device;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.jspecify.annotations.Nullable;

/**
 * Runs tasks in the order given. Its daemon thread starts with the first task, and ends when its
 * last user releases it. Any thread may use it.
 */
final class CommunicationThread {
  /** Also guards each instance's count of users. */
  private static final Map<Device, CommunicationThread> SHARED = new HashMap<>();

  private final ExecutorService executor;
  private final boolean inline;
  private volatile @Nullable Thread thread;
  private int users = 1;

  /** With {@code inline}, callers run their own tasks, which suits a rank with no peers. */
  CommunicationThread(int rank, boolean inline) {
    this.executor =
        Executors.newSingleThreadExecutor(
            task -> {
              Thread made = ThreadSupport.daemon("communication-" + rank, task);
              thread = made;
              return made;
            });
    this.inline = inline;
  }

  /**
   * Returns the one thread for all worlds on a device whose kernels wait for peers. With a thread
   * for each world, two ranks could queue the kernels of two worlds in opposite orders, and the
   * kernels would deadlock.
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
  void submit(Runnable task) {
    if (inline) {
      task.run();
    } else {
      executor.execute(task);
    }
  }

  boolean isCurrent() {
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
    executor.shutdown();
    Thread running = thread;
    if (running != null) {
      ThreadSupport.despiteInterrupts(running::join, _ -> {});
    }
  }
}
