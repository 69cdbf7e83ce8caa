package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.cpu.ParallelLoop;
import io.github.ulysses4j.memory.cpu.SharedThreadPool;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Parallel loops on a device's host threads. Devices share one set of threads unless they were
 * opened on a caller's executor, so any number of ranks keep the same few cores busy.
 *
 * <p>The device owns this object. Any thread may use it.
 */
public final class Workers {
  private final @Nullable Executor callersExecutor;
  private final int callersThreads;
  private final AtomicLong completedItems = new AtomicLong();

  private Workers(@Nullable Executor callersExecutor, int callersThreads) {
    this.callersExecutor = callersExecutor;
    this.callersThreads = callersThreads;
  }

  static Workers onSharedThreads() {
    return new Workers(null, 0);
  }

  static Workers onCallersThreads(Executor executor, int threads) {
    if (threads < 1) {
      throw new IllegalArgumentException(
          "threads is %d, but a device needs at least one. Pass 1 to compute on the calling thread."
              .formatted(threads));
    }
    return new Workers(Objects.requireNonNull(executor, "executor"), threads);
  }

  /** Returns the most threads that run one loop. */
  public int threads() {
    return callersExecutor == null ? SharedThreadPool.get().count() : callersThreads;
  }

  long completedItems() {
    return completedItems.get();
  }

  /**
   * Runs items {@code 0} to {@code items - 1}, and returns when all are done. Items start in
   * ascending order, so one may wait for an earlier one. If an item throws, no more start, and the
   * exception is thrown here once the running ones have ended.
   *
   * @param perThread called once by each thread that takes part. It allocates any scratch memory,
   *     and returns the function that runs an item on that thread
   * @throws CancellationException if the calling thread is interrupted. Its interrupt status stays
   *     set
   */
  public void forEach(long items, Function<? super Loop, ? extends LongConsumer> perThread) {
    // In a nested loop the caller is itself a shared thread, and must work too. If all shared
    // threads only waited, none would be left to run the items.
    run(items, perThread, callersExecutor != null || SharedThreadPool.ownsCurrentThread(), false);
  }

  /**
   * Runs a loop. If {@code callerWorks}, the caller runs items too, and starts at once. If {@code
   * inBurst}, the threads then spin briefly for the next loop.
   */
  void run(
      long items,
      Function<? super Loop, ? extends LongConsumer> perThread,
      boolean callerWorks,
      boolean inBurst) {
    if (items <= 0) {
      return;
    }
    var loop = new ParallelLoop(items, perThread, completedItems);
    Executor executor =
        callersExecutor != null ? callersExecutor : SharedThreadPool.get().executor(inBurst);
    long helpers = Math.min(items, threads()) - (callerWorks ? 1 : 0);
    boolean refused = false;
    for (int i = 0; i < helpers && !refused; i++) {
      try {
        executor.execute(loop::work);
      } catch (RejectedExecutionException e) {
        refused = true;
      } catch (Throwable e) {
        // Earlier helpers may be running items, so this is thrown only once they have ended.
        loop.fail(e);
        break;
      }
    }
    if (callerWorks || refused) {
      loop.work();
    }
    if (inBurst) {
      loop.spinBriefly();
    }
    loop.await();
  }

  /** A running loop, as its items see it. The loop owns it, and any thread may use it. */
  public interface Loop {
    /**
     * Throws if the loop has failed or its caller was interrupted. An item that runs long, or waits
     * for another, calls this now and then.
     */
    void checkRunning();
  }
}
