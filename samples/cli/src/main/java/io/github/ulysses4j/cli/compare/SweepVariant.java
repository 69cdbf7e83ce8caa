package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.ranks.SchemeOptions;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.transformer.Refusal;

/**
 * One of the things that {@code compare} compares: a scheme, or sequence parallelism off.
 *
 * @param isOff whether each rank has a whole sequence of its own, and so exchanges nothing
 */
record SweepVariant(Scheme scheme, boolean isOff) {
  static final SweepVariant OFF = new SweepVariant(Scheme.of(Strategy.ULYSSES), true);

  static SweepVariant of(Scheme scheme) {
    return new SweepVariant(scheme, false);
  }

  static SweepVariant of(Strategy strategy) {
    return of(Scheme.of(strategy));
  }

  String name() {
    return isOff ? "off" : scheme.strategy().toString();
  }

  /**
   * Returns the options that differ from the strategy's defaults, such as {@code --ring-size 2}.
   */
  String settings() {
    return SchemeOptions.of(scheme).replaceFirst("--strategy \\S+ ?", "");
  }

  /** colai computes whole rows of scores with matrix products, and calls no attention kernel. */
  boolean usesKernel() {
    return scheme.strategy() != Strategy.COLAI;
  }

  /**
   * Returns the group that shares this rank's sequence. Every rank calls it, and closes the group.
   */
  Communicator sequenceGroup(Communicator world) {
    return world.split(isOff ? world.rank() : 0, world.rank());
  }

  /** Returns the group's attention, or refuses a ring size that does not divide the group. */
  SequenceParallelAttention attention(Communicator group) {
    return Refusal.blamingInput(() -> SequenceParallelAttention.of(scheme, group));
  }
}
