package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Lists of the strategies and their settings, for parameterized tests. */
public final class TestSchemes {
  public static final List<Strategy> WITH_EVERY_OPTION =
      Stream.of(Strategy.values()).filter(strategy -> strategy != Strategy.COLAI).toList();

  private TestSchemes() {}

  /** A setting of 0 means the library's default. */
  public static Scheme of(Strategy strategy, int ringSize, int headGroups) {
    Scheme scheme = Scheme.of(strategy);
    scheme = ringSize > 0 ? scheme.withRingSize(ringSize) : scheme;
    return headGroups > 0 ? scheme.withHeadGroups(headGroups) : scheme;
  }

  /**
   * Returns each strategy, Ulysses again with three head groups, and USP with each ring size that
   * divides the ranks, except 1 and all ranks.
   */
  public static List<Scheme> all(int ranks) {
    var schemes = new ArrayList<Scheme>();
    for (Strategy strategy : Strategy.values()) {
      if (strategy != Strategy.USP) {
        schemes.add(Scheme.of(strategy));
      }
    }
    schemes.add(TestSchemes.of(Strategy.ULYSSES, 0, 3));
    IntStream.range(2, ranks)
        .filter(ring -> ranks % ring == 0)
        .forEach(ring -> schemes.add(TestSchemes.of(Strategy.USP, ring, 0)));
    return schemes;
  }

  public static List<Scheme> onGpus(int ranks) {
    return all(ranks).stream().filter(scheme -> scheme.strategy() != Strategy.COLAI).toList();
  }

  public static Scheme random(Strategy strategy, Random random, int ranks) {
    int[] rings = IntStream.rangeClosed(0, ranks).filter(r -> r == 0 || ranks % r == 0).toArray();
    return switch (strategy) {
      case USP -> TestSchemes.of(strategy, rings[random.nextInt(rings.length)], 0);
      case ULYSSES, ALLGATHER -> TestSchemes.of(strategy, 0, random.nextInt(6));
      default -> Scheme.of(strategy);
    };
  }
}
