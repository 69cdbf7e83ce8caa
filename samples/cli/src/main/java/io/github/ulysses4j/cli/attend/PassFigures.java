package io.github.ulysses4j.cli.attend;

import java.io.Serializable;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;

/** What one forward or backward pass took, on one rank or on the worst of all. */
public record PassFigures(long nanos, long computeNanos, long communicationNanos, long bytesSent)
    implements Serializable {
  /** The cost of a pass that did not run. */
  static final PassFigures NONE = new PassFigures(0, 0, 0, 0);

  /**
   * Returns the quickest of the repeats, where each costs what its worst rank paid.
   *
   * @param byRank each rank's repeats, in order
   */
  public static PassFigures best(List<List<PassFigures>> byRank) {
    return IntStream.range(0, byRank.getFirst().size())
        .mapToObj(i -> byRank.stream().map(costs -> costs.get(i)).reduce(NONE, PassFigures::worst))
        .min(Comparator.comparingLong(PassFigures::nanos))
        .orElse(NONE);
  }

  public double seconds() {
    return nanos / 1e9;
  }

  private PassFigures worst(PassFigures other) {
    return new PassFigures(
        Math.max(nanos, other.nanos),
        Math.max(computeNanos, other.computeNanos),
        Math.max(communicationNanos, other.communicationNanos),
        Math.max(bytesSent, other.bytesSent));
  }
}
