package io.github.ulysses4j.cli.attend;

import java.io.Serializable;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;

/** What one forward or backward pass took, on one rank or on the worst of all. */
public record PassTiming(long nanos, long computeNanos, long communicationNanos, long bytesSent)
    implements Serializable {
  /** The cost of a pass that did not run. */
  static final PassTiming NONE = new PassTiming(0, 0, 0, 0);

  /**
   * Returns the quickest of the repeats, where each costs what its worst rank paid.
   *
   * @param byRank each rank's repeats, in order
   */
  public static PassTiming best(List<List<PassTiming>> byRank) {
    return IntStream.range(0, byRank.getFirst().size())
        .mapToObj(i -> byRank.stream().map(costs -> costs.get(i)).reduce(NONE, PassTiming::worst))
        .min(Comparator.comparingLong(PassTiming::nanos))
        .orElse(NONE);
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
