package io.github.ulysses4j.collectives.launch;

import static java.lang.System.Logger.Level.WARNING;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** One run of a body on every rank, each on a thread of its own. It closes the communicators. */
public final class RankThreads<T extends @Nullable Object> {
  private static final System.Logger LOG = System.getLogger(Ranks.class.getName());

  private final WorldHealth health;
  private final List<Communicator> communicators;
  private final Duration grace;
  private final List<Thread> threads = new ArrayList<>();
  private final List<T> results;
  private final AtomicInteger running;
  private final CountDownLatch finishedOrFailed = new CountDownLatch(1);

  /** After a failure, the ranks' threads have the grace period to end, and are then abandoned. */
  public RankThreads(WorldHealth health, List<Communicator> communicators, Duration grace) {
    this.health = health;
    this.communicators = communicators;
    this.grace = grace;
    this.results = new ArrayList<>(Collections.nCopies(communicators.size(), null));
    this.running = new AtomicInteger(communicators.size());
  }

  public List<T> call(Function<Communicator, T> body) {
    health.onFailure(finishedOrFailed::countDown);
    start(body);
    ThreadSupport.despiteInterrupts(finishedOrFailed::await, this::failOnCallersInterrupt);
    if (health.hasFailed()) {
      threads.forEach(Thread::interrupt);
    }
    join();
    health.check();
    return Collections.unmodifiableList(results);
  }

  private void start(Function<Communicator, T> body) {
    try {
      for (Communicator communicator : communicators) {
        threads.add(
            Thread.ofPlatform()
                .name("ulysses4j-rank-" + communicator.rank())
                .daemon()
                .start(() -> runRank(communicator, body)));
      }
    } catch (OutOfMemoryError noMoreThreads) {
      communicators.get(threads.size()).abort(noMoreThreads);
      communicators.subList(threads.size(), communicators.size()).forEach(Communicator::close);
    }
  }

  private void runRank(Communicator communicator, Function<Communicator, T> body) {
    try {
      results.set(communicator.rank(), body.apply(communicator));
    } catch (Throwable t) {
      // Abort before closing, or the peers would report only that this rank left, and not why.
      communicator.abort(t);
    } finally {
      close(communicator);
      if (running.decrementAndGet() == 0) {
        finishedOrFailed.countDown();
      }
    }
  }

  private static void close(Communicator communicator) {
    try {
      communicator.close();
    } catch (RuntimeException e) {
      communicator.abort(e); // so that call() throws it
    }
  }

  private void failOnCallersInterrupt(InterruptedException interrupt) {
    String message = "The thread that started the ranks was interrupted, so they were stopped.";
    health.fail(new WorldFailure(WorldFailure.UNKNOWN_RANK, message, interrupt));
  }

  private void join() {
    long deadline = System.nanoTime() + grace.toNanos();
    for (Thread thread : threads) {
      ThreadSupport.despiteInterrupts(
          () -> TimeUnit.NANOSECONDS.timedJoin(thread, deadline - System.nanoTime()), _ -> {});
      if (thread.isAlive()) {
        LOG.log(
            WARNING,
            "Thread {0} is still running after its world failed, and is left behind as a daemon."
                + " Let long work in a rank end when its thread is interrupted.",
            thread.getName());
      }
    }
  }
}
