package io.github.ulysses4j.memory.cpu;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * An executor over a thread pool, whose threads spin for 300 microseconds after each task in case
 * another follows. Waking a sleeping thread can take as long as a whole parallel loop of a decoding
 * step.
 */
final class SpinningWorkers implements Executor {
  static final long SPIN_NANOS = TimeUnit.MICROSECONDS.toNanos(300);

  private final Executor pool;
  private final BooleanSupplier poolHasWork;
  private final Queue<Runnable> handed = new ConcurrentLinkedQueue<>();

  /** The number of spinning threads, minus the tasks already handed to them. */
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

  /**
   * Spins until a task arrives or the time is up. A thread gives up only if it can decrement {@code
   * unclaimed}, so every task that was handed over still has a thread to run it.
   */
  private @Nullable Runnable awaitNext() {
    unclaimed.incrementAndGet();
    long start = System.nanoTime();
    while (true) {
      Runnable task = handed.poll();
      boolean done = System.nanoTime() - start > SPIN_NANOS || poolHasWork.getAsBoolean();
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
