package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.jmh.support.BenchmarkRanks;
import io.github.ulysses4j.jmh.support.PersistentThreads;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/**
 * Each collective on four ranks, beside a plain copy of as many bytes. Both include waking their
 * threads and waiting for them, which {@link #wake} times alone.
 */
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Warmup(iterations = 3, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 300, timeUnit = TimeUnit.MILLISECONDS)
public class CollectiveBenchmark extends TimedBenchmark {
  @Benchmark
  public void collective(OnRanks state) {
    state.run();
  }

  @Benchmark
  public void copy(PlainCopy state) {
    state.threads.run(state::copyShare);
  }

  @Benchmark
  public void barrier(Idle state) {
    state.world.run(rank -> rank.barrier().await());
  }

  @Benchmark
  public void wake(Idle state) {
    state.world.run(_ -> {});
  }

  /** The parameters that a collective and its copy share. */
  @State(Scope.Thread)
  public abstract static class Traffic {
    @Param public CollectiveCase collective;

    /** The size of a rank's larger buffer. */
    @Param({"16K", "64M"})
    public String bytes;
  }

  /** Four ranks with their buffers. */
  public static class OnRanks extends Traffic {
    private final List<Tensor> sends = new ArrayList<>();
    private final List<Supplier<Handle>> calls = new ArrayList<>();
    final List<Tensor> receives = new ArrayList<>();
    private BenchmarkRanks world;

    @Setup
    public void setUp() {
      long n = CollectiveCase.elements(bytes);
      world = new BenchmarkRanks(CollectiveCase.RANKS);
      for (Communicator rank : world.ranks()) {
        TensorArena arena = world.arenaOf(rank);
        Tensor receive = arena.allocate(DType.F32, collective.receiveLength(n));
        Tensor send =
            collective.isInPlaceOn(rank.rank())
                ? receive
                : arena.allocate(DType.F32, collective.sendLength(n));
        sends.add(send);
        receives.add(receive);
        calls.add(collective.bind(rank, send, receive));
      }
      reset();
    }

    private void reset() {
      for (int rank = 0; rank < CollectiveCase.RANKS; rank++) {
        receives.get(rank).fill(Double.NaN);
        IndexPattern.fill(sends.get(rank), rank);
      }
    }

    void run() {
      world.run(rank -> calls.get(rank.rank()).get().await());
    }

    @TearDown
    public void checkAndClose() {
      try (var _ = world) {
        if (collective == CollectiveCase.ALL_REDUCE) {
          // Repeated all-reduces overflow to infinity. That takes the same time, but cannot be
          // checked, so start again.
          reset();
          run();
        }
        long n = CollectiveCase.elements(bytes);
        for (Communicator rank : world.ranks()) {
          IndexPattern.check(
              "the result on " + rank,
              receives.get(rank.rank()),
              i -> collective.expected(rank.rank(), i, n));
        }
      }
    }
  }

  /**
   * {@link MemorySegment#copy} on as many threads as the library uses. It reads as many distinct
   * bytes as the collective, and writes as many, so the caches help both alike.
   */
  public static class PlainCopy extends Traffic {
    private TensorArena arena;
    private PersistentThreads threads;
    private Tensor source;
    private Tensor target;

    @Setup
    public void setUp() {
      long n = CollectiveCase.elements(bytes);
      arena = TensorArena.on(Device.cpu());
      threads = new PersistentThreads(Device.cpu().workers().threads());
      source = arena.allocate(DType.F32, collective.sourceElements(n));
      target = arena.allocate(DType.F32, collective.movedElements(n)).fill(Double.NaN);
      IndexPattern.fill(source, 0);
    }

    private void copyShare(int thread) {
      MemorySegment from = source.segment();
      MemorySegment to = target.segment();
      long at = to.byteSize() * thread / threads.size();
      long end = to.byteSize() * (thread + 1) / threads.size();
      while (at < end) {
        long start = at % from.byteSize();
        long length = Math.min(end - at, from.byteSize() - start);
        MemorySegment.copy(from, start, to, at, length);
        at += length;
      }
    }

    @TearDown
    public void checkAndClose() {
      try (var _ = arena;
          var _ = threads) {
        long period = source.elementCount();
        IndexPattern.check("the copy", target, i -> IndexPattern.value(0, i % period));
      }
    }
  }

  /** Four ranks with nothing to send. */
  @State(Scope.Thread)
  public static class Idle {
    private BenchmarkRanks world;

    @Setup
    public void setUp() {
      world = new BenchmarkRanks(CollectiveCase.RANKS);
    }

    /** Checks that no rank leaves a barrier before the last one, which is delayed, has arrived. */
    @TearDown
    public void checkAndClose() {
      var arrived = new AtomicInteger();
      try (var _ = world) {
        world.run(
            rank -> {
              LockSupport.parkNanos(rank.rank() * 5_000_000L);
              arrived.incrementAndGet();
              rank.barrier().await();
              int count = arrived.get();
              if (count != rank.size()) {
                throw new WrongResultException(
                    "The count of ranks at a barrier", count, rank.size());
              }
            });
      }
    }
  }
}
