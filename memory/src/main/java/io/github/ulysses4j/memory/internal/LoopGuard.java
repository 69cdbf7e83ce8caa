package io.github.ulysses4j.memory.internal;

import java.util.function.Supplier;

/**
 * A check that the parallel loops of one thread poll while they run. It lets a peer's failure stop
 * a kernel, a caller's own included, without the kernel knowing of ranks.
 */
public final class LoopGuard {
  private static final ThreadLocal<Runnable> CURRENT = ThreadLocal.withInitial(() -> () -> {});

  private LoopGuard() {}

  /** Runs the body. The loops that it starts end with whatever the check throws. */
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
