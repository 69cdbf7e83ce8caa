package io.github.ulysses4j.attention;

/**
 * Which heads each rank computes under Ulysses. Query heads are dealt out evenly and in order, so a
 * rank may get none. A rank holds the KV heads that its query heads use, so several may hold one.
 */
record HeadSplit(int heads, int kvHeads, int ranks) {
  /** Consecutive heads. */
  record Range(int first, int count) {}

  Range queryHeads(int rank) {
    int first = (int) SequenceLayout.evenCut(heads, ranks, rank);
    return new Range(first, (int) SequenceLayout.evenCut(heads, ranks, rank + 1) - first);
  }

  Range kvHeads(int rank) {
    Range mine = queryHeads(rank);
    if (mine.count() == 0) {
      return new Range(0, 0);
    }
    int group = heads / kvHeads;
    int first = mine.first() / group;
    return new Range(first, (mine.first() + mine.count() - 1) / group - first + 1);
  }

  /** Returns whether some KV head is on more than one rank. */
  boolean replicatesKvHeads() {
    long held = 0;
    for (int rank = 0; rank < ranks; rank++) {
      held += kvHeads(rank).count();
    }
    return held > kvHeads;
  }
}
