package io.github.ulysses4j.memory.cpu;

import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/** The process's one set of worker threads. They are daemons, and end when long idle. */
public final class SharedThreadPool implements Executor {
  private static final String PROPERTY = "ulysses4j.threads";
  private static final int MAX_THREADS = 4096;

  // Made on first use and not in a class initialiser, so that a bad setting is reported as itself.
  private static volatile @Nullable SharedThreadPool instance;

  private final ThreadPoolExecutor pool;
  private final SpinningWorkers lingerers;

  private SharedThreadPool(int count) {
    var made = new AtomicInteger();
    pool =
        new ThreadPoolExecutor(
            count,
            count,
            1,
            TimeUnit.MINUTES,
            new LinkedBlockingQueue<>(),
            task -> new Worker(task, made.getAndIncrement()));
    pool.allowCoreThreadTimeOut(true);
    lingerers = new SpinningWorkers(pool, () -> !pool.getQueue().isEmpty());
  }

  public static SharedThreadPool get() {
    SharedThreadPool threads = instance;
    return threads != null ? threads : create();
  }

  private static synchronized SharedThreadPool create() {
    SharedThreadPool threads = instance;
    if (threads == null) {
      threads = new SharedThreadPool(configuredCount());
      instance = threads;
    }
    return threads;
  }

  private static int configuredCount() {
    String setting = System.getProperty(PROPERTY);
    if (setting == null) {
      return Runtime.getRuntime().availableProcessors();
    }
    int count = setting.matches("[0-9]{1,9}") ? Integer.parseInt(setting) : 0;
    if (count < 1 || count > MAX_THREADS) {
      throw new IllegalArgumentException(
          "%s is '%s', but it must be a number from 1 to %d. Leave it out to use every processor."
              .formatted(PROPERTY, setting, MAX_THREADS));
    }
    return count;
  }

  public static boolean includeCurrent() {
    return Thread.currentThread() instanceof Worker;
  }

  /** Returns the same threads, for tasks that come in bursts. */
  public Executor forBursts() {
    return lingerers;
  }

  public int count() {
    return pool.getCorePoolSize();
  }

  @Override
  public void execute(Runnable task) {
    pool.execute(task);
  }

  private static final class Worker extends Thread {
    Worker(Runnable task, int index) {
      super(null, task, "ulysses4j-worker-" + index, 0, false);
      setDaemon(true);
    }
  }
}
