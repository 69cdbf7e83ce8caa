package io.github.ulysses4j.memory.cpu;

import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.Workers.Loop;
import io.github.ulysses4j.memory.internal.CancellationCheck;
import java.lang.reflect.UndeclaredThrowableException;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/** One run of {@link Workers#forEach}: it hands items to threads, and waits for them to end. */
public final class ParallelLoop implements Loop {
  private final Thread caller = Thread.currentThread();
  private final Runnable cancellationCheck = CancellationCheck.current();
  private final long items;
  private final Function<? super Loop, ? extends LongConsumer> perThread;
  private final AtomicLong completedItems;
  private final AtomicLong next = new AtomicLong();
  private final AtomicLong unfinished;
  private final AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();

  public ParallelLoop(
      long items, Function<? super Loop, ? extends LongConsumer> perThread, AtomicLong completed) {
    this.items = items;
    this.perThread = perThread;
    this.completedItems = completed;
    this.unfinished = new AtomicLong(items);
  }

  /** Runs items until none is left. A thread that gets no item does not call {@code perThread}. */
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
      countDown(1);
    }
  }

  /** Takes the next item. The counter stops at {@code items}, so that it cannot overflow. */
  private long claim() {
    return next.getAndUpdate(item -> item < items ? item + 1 : item);
  }

  /** Spins briefly for the last items, so that the caller need not sleep in {@link #await}. */
  public void spinBriefly() {
    for (long start = System.nanoTime();
        unfinished.get() > 0 && System.nanoTime() - start < SpinningWorkers.SPIN_NANOS; ) {
      SpinningWorkers.pause();
    }
  }

  /** Returns only when no item is running, since items use memory that the caller may then free. */
  public void await() {
    boolean interrupted = false;
    while (unfinished.get() > 0) {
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
    cancellationCheck.run();
  }

  private CancellationException cancellation() {
    return new CancellationException("Thread " + caller.getName() + " was interrupted.");
  }

  /** Starts no more items. The first cause is the one that {@link #await} throws. */
  public void fail(Throwable cause) {
    failure.compareAndSet(null, cause);
    countDown(items - next.getAndSet(items));
  }

  private void countDown(long count) {
    if (unfinished.addAndGet(-count) == 0) {
      LockSupport.unpark(caller);
    }
  }
}
