package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Meter;
import java.io.Serializable;
import java.util.Comparator;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** The time and traffic of one pass, on one rank or as the maximum over all ranks. */
public record PassTiming(long nanos, long computeNanos, long communicationNanos, long bytesSent)
    implements Serializable {
  /** The timing of a pass that did not run. */
  static final PassTiming NONE = new PassTiming(0, 0, 0, 0);

  /**
   * Returns the fastest repeat, after taking each repeat's maximum over the ranks.
   *
   * @param byRank each rank's repeats, in order
   */
  public static PassTiming best(List<List<PassTiming>> byRank) {
    return IntStream.range(0, byRank.getFirst().size())
        .mapToObj(i -> byRank.stream().map(costs -> costs.get(i)).reduce(NONE, PassTiming::worst))
        .min(Comparator.comparingLong(PassTiming::nanos))
        .orElse(NONE);
  }

  /**
   * Runs a pass, adds its timing to the list, and returns its result. Every rank calls it. A
   * barrier on each side keeps any rank's other work out of the time.
   */
  public static <T> T measure(Communicator world, List<PassTiming> timings, Supplier<T> pass) {
    world.device().synchronize();
    world.barrier().await();
    Meter before = world.meter();
    long start = System.nanoTime();
    T result = pass.get();
    world.device().synchronize(); // also lets the meter count every wait of the GPU's stream
    long nanos = System.nanoTime() - start;
    Meter cost = world.meter().since(before);
    world.barrier().await();
    timings.add(
        new PassTiming(nanos, cost.computeNanos(), cost.communicationNanos(), cost.bytesSent()));
    return result;
  }

  public double seconds() {
    return nanos / 1e9;
  }

  private PassTiming worst(PassTiming other) {
    return new PassTiming(
        Math.max(nanos, other.nanos),
        Math.max(computeNanos, other.computeNanos),
        Math.max(communicationNanos, other.communicationNanos),
        Math.max(bytesSent, other.bytesSent));
  }
}
