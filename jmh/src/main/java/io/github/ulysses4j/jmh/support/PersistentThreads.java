package io.github.ulysses4j.jmh.support;

import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Threads that outlive their tasks, so that no timed region starts one. The caller is member 0. */
public final class PersistentThreads implements AutoCloseable {
  private final Phaser gate;
  private final AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();
  private IntConsumer task = _ -> {}; // published by the gate

  public PersistentThreads(int size) {
    gate = new Phaser(size);
    IntStream.range(1, size)
        .forEach(
            member ->
                Thread.ofPlatform().name("team-" + member).daemon().start(() -> serve(member)));
  }

  public int size() {
    return gate.getRegisteredParties();
  }

  /** Runs the task once for each member, and waits for all. */
  public void run(IntConsumer task) {
    this.task = task;
    gate.arriveAndAwaitAdvance();
    work(0);
    Throwable thrown = failure.getAndSet(null);
    if (thrown != null) {
      throw new IllegalStateException("A benchmark thread failed: " + thrown, thrown);
    }
  }

  private void serve(int member) {
    while (gate.arriveAndAwaitAdvance() >= 0) {
      work(member);
    }
  }

  private void work(int member) {
    try {
      task.accept(member);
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
