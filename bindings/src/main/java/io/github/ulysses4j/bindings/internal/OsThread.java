package io.github.ulysses4j.bindings.internal;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.function.IntSupplier;
import java.util.function.Supplier;

/**
 * Keeps a series of native calls on one OS thread, because the current CUDA context and NCCL's open
 * group belong to an OS thread. A virtual thread may move to another OS thread whenever it waits,
 * even for a class to be linked, so avoiding locks between the calls would not be enough.
 */
public final class OsThread {
  private static final Executor HELPER_THREADS =
      Executors.newCachedThreadPool(
          Thread.ofPlatform().daemon().name("ulysses4j-native-call-", 0).factory());

  private OsThread() {}

  /** Runs short calls on the calling thread, and pins a virtual thread to its carrier meanwhile. */
  public static int pinned(IntSupplier calls) {
    return Thread.currentThread().isVirtual() ? NativeFrame.run(calls) : calls.getAsInt();
  }

  /**
   * Runs calls that may wait long. A virtual thread hands them to a platform thread. Otherwise,
   * ranks that wait for one another could block all the carriers and deadlock.
   */
  public static <T> T blocking(Supplier<T> calls) {
    return blocking(calls, () -> {});
  }

  /** Also runs an action if the waiting virtual thread is interrupted, and keeps its flag set. */
  public static <T> T blocking(Supplier<T> calls, Runnable onInterrupt) {
    if (!Thread.currentThread().isVirtual()) {
      return calls.get();
    }
    CompletableFuture<T> result = onHelperThread(calls);
    try {
      try {
        return result.get();
      } catch (InterruptedException e) {
        onInterrupt.run();
        Thread.currentThread().interrupt();
        return result.join();
      }
    } catch (ExecutionException | CompletionException e) {
      throw unchecked(e.getCause() == null ? e : e.getCause());
    }
  }

  /** Like {@link #blocking}, for calls with no result. */
  public static void runBlocking(Runnable calls) {
    blocking(
        () -> {
          calls.run();
          return true;
        });
  }

  /** Starts calls on a daemon platform thread. */
  public static <T> CompletableFuture<T> onHelperThread(Supplier<T> calls) {
    return CompletableFuture.supplyAsync(calls, HELPER_THREADS);
  }

  /** Rethrows an {@link Error}, and returns any other throwable as an unchecked exception. */
  public static RuntimeException unchecked(Throwable thrown) {
    if (thrown instanceof Error error) {
      throw error;
    }
    return thrown instanceof RuntimeException e ? e : new IllegalStateException(thrown);
  }
}
