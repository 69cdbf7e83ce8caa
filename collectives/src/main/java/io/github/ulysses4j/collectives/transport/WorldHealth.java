package io.github.ulysses4j.collectives.transport;

import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** A world's first failure, as far as this process knows it. Any thread may use it. */
public final class WorldHealth {
  private final CompletableFuture<WorldFailure> failure = new CompletableFuture<>();

  /** Fails the world unless it has failed before, and returns its first failure. */
  public WorldFailure fail(WorldFailure cause) {
    failure.complete(cause);
    return failure.join();
  }

  /** Runs a short action when the world fails, on the thread that fails it. */
  public void onFailure(Runnable action) {
    var _ = failure.thenRun(action);
  }

  public @Nullable WorldFailure failure() {
    return hasFailed() ? failure.join() : null;
  }

  public boolean hasFailed() {
    return failure.isDone();
  }

  public void check() {
    if (hasFailed()) {
      throw failure.join().toException();
    }
  }
}
