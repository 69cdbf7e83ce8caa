package io.github.ulysses4j.bindings.internal;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntSupplier;
import org.junit.jupiter.api.Test;

class OsThreadTest {
  @Test
  @SuppressWarnings("restricted")
  void pinnedVirtualThreadsKeepTheirOsThreadAcrossSleeps() throws Exception {
    Linker linker = Linker.nativeLinker();
    MethodHandle self =
        linker.downcallHandle(
            linker.defaultLookup().find("pthread_self").orElseThrow(),
            FunctionDescriptor.of(JAVA_LONG));
    IntSupplier distinctThreads =
        () -> {
          var seen = new HashSet<Long>();
          for (int i = 0; i < 5; i++) {
            try {
              seen.add((long) self.invokeExact());
            } catch (Throwable e) {
              throw new AssertionError(e);
            }
            LockSupport.parkNanos(200_000);
          }
          return seen.size();
        };

    try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
      List<Callable<Integer>> tasks =
          Collections.nCopies(64, () -> OsThread.pinned(distinctThreads));
      for (Future<Integer> count : threads.invokeAll(tasks)) {
        assertThat(count.get()).isOne();
      }
    }
  }

  @Test
  void exceptionsAndNestedResultsComeBackThroughTheNativeFrame() throws Exception {
    var failure = new IllegalStateException("planted");
    try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
      IntSupplier throwing =
          () -> {
            throw failure;
          };
      assertThat(threads.submit(() -> catchThrowable(() -> OsThread.pinned(throwing))).get())
          .isSameAs(failure);
      assertThat(
              threads
                  .submit(() -> catchThrowable(() -> OsThread.blocking(throwing::getAsInt)))
                  .get())
          .isSameAs(failure);
      assertThat(threads.submit(() -> OsThread.pinned(() -> 1 + OsThread.pinned(() -> 2))).get())
          .isEqualTo(3);
    }
  }

  @Test
  void blockingCallsOfVirtualThreadsRunOnPlatformThreads() throws Exception {
    try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
      assertThat(threads.submit(() -> OsThread.blocking(Thread::currentThread)).get().isVirtual())
          .isFalse();
    }
    assertThat(OsThread.blocking(Thread::currentThread)).isSameAs(Thread.currentThread());
  }
}
