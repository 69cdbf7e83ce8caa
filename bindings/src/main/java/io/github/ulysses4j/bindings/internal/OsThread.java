package io.github.ulysses4j.bindings.internal;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.function.IntSupplier;
import java.util.function.Supplier;

/**
 * Keeps a series of native calls on one OS thread, which owns the current CUDA context and NCCL's
 * open group. A virtual thread may move wherever it waits, even for a class to be linked, so
 * avoiding locks between the calls would not be enough.
 */
public final class OsThread {
  private OsThread() {}

  /** Runs calls that return promptly, on the calling thread. */
  public static int pinned(IntSupplier calls) {
    return Thread.currentThread().isVirtual() ? NativeFrame.run(calls) : calls.getAsInt();
  }

  /**
   * Runs calls that may wait long. A virtual thread hands them to a platform thread, since ranks
   * that each held a carrier while they waited for one another could use up all the carriers.
   */
  public static <T> T blocking(Supplier<T> calls) {
    if (!Thread.currentThread().isVirtual()) {
      return calls.get();
    }
    try {
      return aside(calls).join();
    } catch (CompletionException e) {
      throw unchecked(e.getCause() == null ? e : e.getCause());
    }
  }

  /** As {@link #blocking}, for calls with no result. */
  public static void runBlocking(Runnable calls) {
    blocking(
        () -> {
          calls.run();
          return true;
        });
  }

  /** Starts calls on a daemon platform thread. */
  public static <T> CompletableFuture<T> aside(Supplier<T> calls) {
    return CompletableFuture.supplyAsync(calls, Helpers.POOL);
  }

  /** Throws an error as it is, and returns anything else as an unchecked exception. */
  public static RuntimeException unchecked(Throwable thrown) {
    if (thrown instanceof Error error) {
      throw error;
    }
    return thrown instanceof RuntimeException e ? e : new IllegalStateException(thrown);
  }

  private static final class Helpers {
    static final Executor POOL =
        Executors.newCachedThreadPool(
            Thread.ofPlatform().daemon().name("ulysses4j-native-call-", 0).factory());
  }
}
