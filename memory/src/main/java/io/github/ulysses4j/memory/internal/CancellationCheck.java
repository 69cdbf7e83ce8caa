package io.github.ulysses4j.memory.internal;

import java.util.function.Supplier;

/**
 * A cancellation check that every parallel loop started by one thread polls while it runs. It lets
 * a peer's failure stop a kernel, even a caller's own, although the kernel knows nothing of ranks.
 */
public final class CancellationCheck {
  private static final ThreadLocal<Runnable> CURRENT = ThreadLocal.withInitial(() -> () -> {});

  private CancellationCheck() {}

  /** Runs the body. An exception from the check fails the parallel loops that the body started. */
  public static <T> T during(Runnable check, Supplier<T> body) {
    Runnable outer = CURRENT.get();
    CURRENT.set(check);
    try {
      return body.get();
    } finally {
      CURRENT.set(outer);
    }
  }

  /** Returns this thread's check, which any thread may run. */
  public static Runnable current() {
    return CURRENT.get();
  }
}
