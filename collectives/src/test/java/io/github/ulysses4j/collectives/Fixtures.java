package io.github.ulysses4j.collectives;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** Tensors whose elements follow from their indices, and ways to line up ranks. */
public final class Fixtures {
  private static final int LABEL_STEP = 1000;

  private Fixtures() {}

  /** Returns an f32 [rows, columns] view, all -1, that is transposed and has gaps. */
  public static Tensor strided(TensorArena arena, long rows, long columns) {
    Tensor whole = arena.allocate(DType.F32, columns + 1, rows + 2).fill(-1);
    return whole.slice(0, 1, columns).slice(1, 1, rows).transpose(0, 1);
  }

  public static Tensor vector(TensorArena arena, long length) {
    return arena.allocate(DType.F32, length).fill(-1);
  }

  /** Sets element i, in row-major order, to {@code 1000 * label + i}. */
  public static Tensor numbered(Tensor tensor, int label) {
    return tensor.copyFrom(Tensor.wrap(numbers(tensor, label), tensor.shape()));
  }

  public static void assertNumbered(Tensor tensor, int label) {
    assertThat(tensor.toFloatArray()).as("label %d", label).isEqualTo(numbers(tensor, label));
  }

  public static List<Tensor> perRank(Communicator group, IntFunction<Tensor> view) {
    return IntStream.range(0, group.size()).mapToObj(view).toList();
  }

  public static RankFailedException failureOf(Runnable call) {
    RankFailedException failure = catchThrowableOfType(RankFailedException.class, call::run);
    assertThat(failure).as("the world's failure").isNotNull();
    return failure;
  }

  /** Runs the work on a new thread, since a pool could be too small for all that must meet. */
  public static <T> CompletableFuture<T> inBackground(Supplier<T> work) {
    return CompletableFuture.supplyAsync(work, task -> Thread.ofPlatform().daemon().start(task));
  }

  /** Runs the work for all ranks at once, and returns the results by rank. */
  public static <T> List<T> onEachRank(int ranks, IntFunction<T> work) {
    var running =
        IntStream.range(0, ranks).mapToObj(rank -> inBackground(() -> work.apply(rank))).toList();
    return running.stream().map(CompletableFuture::join).toList();
  }

  public static void waitFor(CountDownLatch latch) {
    waitUntil(() -> latch.getCount() == 0);
  }

  public static void waitUntil(BooleanSupplier condition) {
    long start = System.nanoTime();
    while (!condition.getAsBoolean()) {
      if (System.nanoTime() - start > TimeUnit.SECONDS.toNanos(30)) {
        throw new AssertionError("The condition never came true.");
      }
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1));
    }
  }

  public static boolean isWaiting(Thread thread) {
    return thread.getState() == Thread.State.WAITING;
  }

  private static float[] numbers(Tensor tensor, int label) {
    float[] numbers = new float[Math.toIntExact(tensor.elementCount())];
    for (int i = 0; i < numbers.length; i++) {
      numbers[i] = LABEL_STEP * label + i;
    }
    return numbers;
  }
}
