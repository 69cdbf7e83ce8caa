package io.github.ulysses4j.memory.cpu;

import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/** The process's one set of worker threads: daemons, which end after a minute without work. */
public final class SharedThreadPool {
  private static final String PROPERTY = "ulysses4j.threads";
  private static final int MAX_THREADS = 4096;

  // Created on first use. In a class initialiser, a bad setting would surface as an
  // ExceptionInInitializerError instead of its own message.
  private static volatile @Nullable SharedThreadPool instance;

  private final ThreadPoolExecutor pool;
  private final SpinningWorkers spinning;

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
    spinning = new SpinningWorkers(pool, () -> !pool.getQueue().isEmpty());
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

  public static boolean ownsCurrentThread() {
    return Thread.currentThread() instanceof Worker;
  }

  /** Returns the threads. In a burst of short tasks, they are {@link SpinningWorkers}. */
  public Executor executor(boolean inBurst) {
    return inBurst ? spinning : pool;
  }

  public int count() {
    return pool.getCorePoolSize();
  }

  private static final class Worker extends Thread {
    Worker(Runnable task, int index) {
      super(null, task, "ulysses4j-worker-" + index, 0, false);
      setDaemon(true);
    }
  }
}
