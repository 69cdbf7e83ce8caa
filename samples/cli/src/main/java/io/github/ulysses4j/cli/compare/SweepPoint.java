package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.Text;

/** One measurement of a sweep: a variant, a rank count and a sequence length. */
record SweepPoint(SweepVariant variant, int ranks, long length) {
  /** Returns the number of data-parallel groups, each of which has its own sequence. */
  int dataParallel() {
    return variant.isOff() ? ranks : 1;
  }

  /** Returns how many ranks share a sequence. */
  int sequenceRanks() {
    return ranks / dataParallel();
  }

  String describe() {
    return "%s on %s, %s"
        .formatted(variant.name(), Text.count(ranks, "rank"), Text.count(length, "token"));
  }
}
