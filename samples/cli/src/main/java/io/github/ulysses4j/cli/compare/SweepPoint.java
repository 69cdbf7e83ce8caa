package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.Text;

/** One job of a sweep: a variant on some ranks, with sequences of some length. */
record SweepPoint(SweepVariant variant, int ranks, long length) {
  /** Returns how many groups of ranks have sequences of their own. */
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
