package io.github.ulysses4j.jmh.support;

import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Threads that outlive their tasks, so that no timed code starts one. The caller is thread 0. */
public final class PersistentThreads implements AutoCloseable {
  private final Phaser gate;
  private final AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();
  private IntConsumer task = _ -> {}; // the phaser makes it visible to the other threads

  public PersistentThreads(int size) {
    gate = new Phaser(size);
    IntStream.range(1, size)
        .forEach(
            index ->
                Thread.ofPlatform().name("benchmark-" + index).daemon().start(() -> serve(index)));
  }

  public int size() {
    return gate.getRegisteredParties();
  }

  /** Runs the task on every thread, with the thread's index, and waits for all of them. */
  public void run(IntConsumer task) {
    this.task = task;
    gate.arriveAndAwaitAdvance();
    work(0);
    Throwable thrown = failure.getAndSet(null);
    if (thrown != null) {
      throw new IllegalStateException("A benchmark thread failed: " + thrown, thrown);
    }
  }

  private void serve(int index) {
    while (gate.arriveAndAwaitAdvance() >= 0) {
      work(index);
    }
  }

  private void work(int index) {
    try {
      task.accept(index);
    } catch (RuntimeException | Error e) {
      failure.compareAndSet(null, e);
    }
    gate.arriveAndAwaitAdvance();
  }

  @Override
  public void close() {
    gate.forceTermination();
  }
}
