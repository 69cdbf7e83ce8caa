package io.github.ulysses4j.attention.testing;

import java.util.Random;
import java.util.stream.LongStream;

/** The system properties that scale and reseed the tests for a long check. */
public final class TestSettings {
  /** The seed of all random data: {@code ulysses4j.test.seed}. */
  public static final long SEED = Long.getLong("ulysses4j.test.seed", 1);

  /** Whether the slowest cases run too: {@code ulysses4j.test.long}. */
  public static final boolean LONG = Boolean.getBoolean("ulysses4j.test.long");

  private static final int CASES = Integer.getInteger("ulysses4j.test.cases", 100);

  private TestSettings() {}

  /**
   * Returns {@code ulysses4j.test.cases / rarity} seeds, rounded up. That property is 100 by
   * default.
   */
  public static LongStream seeds(int rarity) {
    return new Random(SEED).longs(Math.ceilDiv(CASES, rarity));
  }
}
