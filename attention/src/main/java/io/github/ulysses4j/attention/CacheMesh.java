package io.github.ulysses4j.attention;

import java.math.BigInteger;

/**
 * Which part of a KV cache each rank holds. The KV heads are cut into equal groups, and a group's
 * pages are dealt in turn to its stripes, so nothing is held twice. Consecutive ranks have one
 * stripe of all the groups.
 */
record CacheMesh(AttentionShape shape, int groups, int stripes) {
  /** Cuts by heads as far as both the ranks and the KV heads divide. */
  static CacheMesh of(AttentionShape shape, int ranks) {
    int groups = BigInteger.valueOf(ranks).gcd(BigInteger.valueOf(shape.kvHeads())).intValue();
    return new CacheMesh(shape, groups, ranks / groups);
  }

  int ranks() {
    return groups * stripes;
  }

  int stripeOf(int rank) {
    return rank / groups;
  }

  int stripeOfPage(long page) {
    return (int) (page % stripes);
  }

  int rankOf(int group, int stripe) {
    return stripe * groups + group;
  }

  Heads queryHeads(int rank) {
    return Heads.all(shape.heads()).part(rank % groups, groups);
  }

  Heads kvHeads(int rank) {
    return Heads.all(shape.kvHeads()).part(rank % groups, groups);
  }
}
