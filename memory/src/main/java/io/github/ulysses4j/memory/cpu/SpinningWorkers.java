package io.github.ulysses4j.memory.cpu;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Runs tasks that come in bursts on a pool's threads, which wait a moment for the next before they
 * go back to sleep. Waking a thread can take as long as one of a decoding step's loops.
 */
final class SpinningWorkers implements Executor {
  static final long PATIENCE = TimeUnit.MICROSECONDS.toNanos(300);

  private final Executor pool;
  private final BooleanSupplier poolHasWork;
  private final Queue<Runnable> handed = new ConcurrentLinkedQueue<>();

  /** The waiting threads, less the tasks that have been promised to them. */
  private final AtomicInteger unclaimed = new AtomicInteger();

  SpinningWorkers(Executor pool, BooleanSupplier poolHasWork) {
    this.pool = pool;
    this.poolHasWork = poolHasWork;
  }

  @Override
  public void execute(Runnable task) {
    if (claim()) {
      handed.add(task);
      return;
    }
    pool.execute(
        () -> {
          for (Runnable next = task; next != null; next = awaitNext()) {
            next.run();
          }
        });
  }

  private boolean claim() {
    return unclaimed.getAndUpdate(count -> Math.max(0, count - 1)) > 0;
  }

  /** A thread leaves only by claiming itself, so none leaves a promised task behind. */
  private @Nullable Runnable awaitNext() {
    unclaimed.incrementAndGet();
    long start = System.nanoTime();
    while (true) {
      Runnable task = handed.poll();
      boolean done = System.nanoTime() - start > PATIENCE || poolHasWork.getAsBoolean();
      if (task != null || (done && claim())) {
        return task;
      }
      pause();
    }
  }

  /** Lets any other thread that is ready have the core, such as another rank's or the JIT's. */
  @SuppressWarnings("ThreadPriorityCheck")
  static void pause() {
    Thread.yield();
  }
}
