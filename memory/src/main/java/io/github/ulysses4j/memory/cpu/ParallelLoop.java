package io.github.ulysses4j.memory.cpu;

import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.internal.LoopGuard;
import java.lang.reflect.UndeclaredThrowableException;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/** One run of {@link Workers#forEach}: hands out its items, and collects their end. */
public final class ParallelLoop implements Workers.Loop {
  private final Thread caller = Thread.currentThread();
  private final Runnable guard = LoopGuard.current();
  private final long items;
  private final Function<? super Workers.Loop, ? extends LongConsumer> perThread;
  private final AtomicLong completedItems;
  private final AtomicLong next = new AtomicLong();
  private final AtomicLong unsettled;
  private final AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();

  public ParallelLoop(
      long items,
      Function<? super Workers.Loop, ? extends LongConsumer> perThread,
      AtomicLong completedItems) {
    this.items = items;
    this.perThread = perThread;
    this.completedItems = completedItems;
    this.unsettled = new AtomicLong(items);
  }

  /** Runs items until none is left. A thread that comes too late touches nothing. */
  public void work() {
    LongConsumer body = null;
    for (long item = claim(); item < items; item = claim()) {
      try {
        checkRunning();
        if (body == null) {
          body = perThread.apply(this);
        }
        body.accept(item);
        completedItems.incrementAndGet();
      } catch (Throwable t) {
        fail(t);
      }
      settle(1);
    }
  }

  /** Stops counting at the end, where one more would overflow a loop of the greatest length. */
  private long claim() {
    return next.getAndUpdate(item -> item < items ? item + 1 : item);
  }

  /** Waits a moment for the last items, without going to sleep. */
  public void awaitAwake() {
    for (long start = System.nanoTime();
        unsettled.get() > 0 && System.nanoTime() - start < SpinningWorkers.PATIENCE; ) {
      SpinningWorkers.pause();
    }
  }

  /** Returns only when no item is running, since items use memory that the caller may then free. */
  public void await() {
    boolean interrupted = false;
    while (unsettled.get() > 0) {
      LockSupport.park(this);
      if (Thread.interrupted()) {
        interrupted = true;
        fail(cancellation());
      }
    }
    if (interrupted) {
      caller.interrupt();
    }
    switch (failure.get()) {
      case null -> {}
      case RuntimeException e -> throw e;
      case Error e -> throw e;
      case Throwable t -> throw new UndeclaredThrowableException(t);
    }
  }

  @Override
  public void checkRunning() {
    if (failure.get() != null || caller.isInterrupted()) {
      throw cancellation();
    }
    guard.run();
  }

  private CancellationException cancellation() {
    return new CancellationException("Thread " + caller.getName() + " was interrupted.");
  }

  /** Starts no more items. The first cause is the one that {@link #await} throws. */
  public void fail(Throwable cause) {
    failure.compareAndSet(null, cause);
    settle(items - next.getAndSet(items));
  }

  private void settle(long count) {
    if (unsettled.addAndGet(-count) == 0) {
      LockSupport.unpark(caller);
    }
  }
}
