package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * Times work that all ranks do at once. Every rank gets the slowest rank's time, so that all make
 * the same decisions from it.
 */
final class CollectiveStopwatch {
  /** Long enough to dwarf the cost of starting and stopping. */
  private static final double LONG_ENOUGH = 0.025;

  private static final int MOST_RUNS = 8;

  private final Communicator world;
  private final Map<String, Long> sizes = new HashMap<>();
  private final Map<String, Double> bestTimes = new HashMap<>();

  /** The size that a probe reached, and its time there. */
  record Timing(long size, double seconds) {}

  CollectiveStopwatch(Communicator world) {
    this.world = world;
  }

  /**
   * Times the work that a probe returns. The result is the best time so far under this name, since
   * the JIT and other processes can only add time.
   */
  double time(String name, Function<TensorArena, Runnable> probe) {
    try (var arena = TensorArena.on(world.device())) {
      Runnable work = probe.apply(arena);
      double best = bestTimes.getOrDefault(name, Double.MAX_VALUE);
      double spent = 0;
      for (int run = 0; spent < 2 * LONG_ENOUGH && run < MOST_RUNS; run++) {
        double seconds = once(work);
        best = Math.min(best, seconds);
        spent += seconds;
      }
      bestTimes.put(name, best);
      return best;
    }
  }

  /**
   * Doubles a probe's size until it takes long enough. A name that was used before resumes at its
   * last size.
   */
  Timing grow(String name, long least, long most, BiFunction<Long, TensorArena, Runnable> probe) {
    return grow(name, least, most, LONG_ENOUGH, probe);
  }

  Timing grow(
      String name,
      long least,
      long most,
      double enough,
      BiFunction<Long, TensorArena, Runnable> probe) {
    while (true) {
      long size = sizes.getOrDefault(name, least);
      boolean isNew = !bestTimes.containsKey(name + size);
      double seconds = time(name + size, arena -> probe.apply(size, arena));
      if (seconds < enough && 2 * size <= most) {
        sizes.put(name, seconds < enough / 16 && 4 * size <= most ? 4 * size : 2 * size);
      } else if (!isNew || seconds < enough) { // a size is accepted only if it is slow twice
        return new Timing(size, seconds);
      }
    }
  }

  private double once(Runnable work) {
    world.device().synchronize();
    world.barrier().await();
    long start = System.nanoTime();
    work.run();
    world.device().synchronize();
    world.barrier().await(); // ranks that share cores start at different times
    return Arrays.stream(gather((System.nanoTime() - start + 1) / 1e9)).max().orElseThrow();
  }

  /** Returns each rank's value. */
  double[] gather(double mine) {
    return Stream.of(world.allGatherDoubles(mine)).mapToDouble(each -> each[0]).toArray();
  }
}
