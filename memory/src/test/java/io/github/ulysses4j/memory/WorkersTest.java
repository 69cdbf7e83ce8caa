package io.github.ulysses4j.memory;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD) // turns a hang into a failure
class WorkersTest {
  private static final Executor NEW_THREADS = task -> Thread.ofPlatform().daemon().start(task);

  static Stream<Workers> workers() {
    return Stream.of(Workers.onSharedThreads(), Workers.onCallersThreads(NEW_THREADS, 3));
  }

  @ParameterizedTest
  @MethodSource("workers")
  void runsEachItemOnceWithOneBodyPerThread(Workers workers) {
    var runs = new AtomicIntegerArray(1000);
    Set<Thread> threads = ConcurrentHashMap.newKeySet();
    workers.forEach(
        runs.length(),
        _ -> {
          assertThat(threads.add(Thread.currentThread())).isTrue();
          return item -> runs.incrementAndGet((int) item);
        });
    assertThat(IntStream.range(0, runs.length()).map(runs::get)).containsOnly(1);
    assertThat(threads).hasSizeLessThanOrEqualTo(workers.threads());
    assertThat(workers.completedItems()).isEqualTo(1000);
  }

  @ParameterizedTest
  @MethodSource("workers")
  void anItemMayWaitForAnEarlierOne(Workers workers) {
    var done = Stream.generate(CompletableFuture<Boolean>::new).limit(101).toList();
    done.getFirst().complete(true);
    workers.forEach(
        100, _ -> item -> done.get((int) item + 1).complete(done.get((int) item).join()));
    assertThat(done.getLast()).isCompleted();
  }

  @ParameterizedTest
  @MethodSource("workers")
  void aFailureStopsEvenTheLongestLoop(Workers workers) {
    var failure = new ArithmeticException("item 5");
    assertThatThrownBy(
            () ->
                workers.forEach(
                    Long.MAX_VALUE,
                    _ ->
                        item -> {
                          if (item == 5) {
                            throw failure;
                          }
                        }))
        .isSameAs(failure);
  }

  @Test
  void throwsTheFirstFailureOnlyOnceRunningItemsHaveEnded() {
    var failure = new ArithmeticException("item 1");
    var waiter = new Waiter();
    assertThatThrownBy(
            () ->
                Workers.onCallersThreads(NEW_THREADS, 2)
                    .forEach(
                        2,
                        loop ->
                            item -> {
                              if (item == 0) {
                                waiter.waitUntilStopped(loop);
                              }
                              waiter.started.join();
                              throw failure;
                            }))
        .isSameAs(failure);
    assertThat(waiter.ended).isTrue();
  }

  @ParameterizedTest
  @MethodSource("workers")
  void anInterruptCancelsTheLoopAndStaysSet(Workers workers) {
    var waiter = new Waiter();
    var _ = waiter.started.thenRun(Thread.currentThread()::interrupt);
    assertThatExceptionOfType(CancellationException.class)
        .isThrownBy(() -> workers.forEach(1, loop -> _ -> waiter.waitUntilStopped(loop)))
        .withMessageContaining("was interrupted");
    assertThat(Thread.interrupted()).isTrue();
    assertThat(waiter.ended).isTrue();
  }

  @ParameterizedTest
  @MethodSource("workers")
  void nestedLoopsFinishWhenEveryThreadIsInOne(Workers workers) {
    var runs = new AtomicInteger();
    int outer = 2 * workers.threads();
    workers.forEach(outer, _ -> _ -> workers.forEach(10, _ -> _ -> runs.incrementAndGet()));
    assertThat(runs).hasValue(10 * outer);
  }

  @Test
  void finishesInOrderOnASaturatedExecutorWhoseLateTasksDoNothing() {
    List<Runnable> queued = new ArrayList<>();
    List<Long> items = new ArrayList<>();
    Workers.onCallersThreads(queued::add, 3).forEach(4, _ -> items::add);
    assertThat(queued).hasSize(2);
    queued.forEach(Runnable::run);
    assertThat(items).containsExactly(0L, 1L, 2L, 3L);
  }

  @Test
  void finishesOnAnExecutorThatRejectsEverything() {
    ExecutorService closed = Executors.newSingleThreadExecutor();
    closed.close();
    List<Long> items = new ArrayList<>();
    Workers.onCallersThreads(closed, 3).forEach(3, _ -> items::add);
    assertThat(items).containsExactly(0L, 1L, 2L);
  }

  @Test
  void aBrokenExecutorLeavesNoItemRunning() {
    var failure = new IllegalStateException("no more threads");
    var waiter = new Waiter();
    Executor breaksAfterOneTask =
        task -> {
          if (waiter.started.isDone()) {
            throw failure;
          }
          NEW_THREADS.execute(task);
          waiter.started.join();
        };
    Workers workers = Workers.onCallersThreads(breaksAfterOneTask, 3);
    assertThatThrownBy(() -> workers.forEach(9, loop -> _ -> waiter.waitUntilStopped(loop)))
        .isSameAs(failure);
    assertThat(waiter.ended).isTrue();
  }

  @Test
  void refusesADeviceWithNoThreads() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Device.openCpu(Runnable::run, 0))
        .withMessageContaining("threads is 0");
  }

  /** An item that runs until its loop stops it. */
  private static final class Waiter {
    final CompletableFuture<Boolean> started = new CompletableFuture<>();
    final AtomicBoolean ended = new AtomicBoolean();

    void waitUntilStopped(Workers.Loop loop) {
      started.complete(true);
      try {
        while (true) {
          loop.checkRunning();
          Thread.onSpinWait();
        }
      } finally {
        ended.set(true);
      }
    }
  }
}
