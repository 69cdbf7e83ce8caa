package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.shape.HeadRange;
import java.math.BigInteger;

/**
 * Which part of a KV cache each rank holds. The KV heads are split into equal <i>groups</i>. Each
 * group's pages are assigned round-robin to <i>stripes</i>, so nothing is held twice. Rank {@code
 * stripe * groups + group} holds one stripe of one group.
 */
public record CacheMesh(AttentionShape shape, int groups, int stripes) {
  /** Uses the most groups that divide both the ranks and the KV heads. */
  public static CacheMesh of(AttentionShape shape, int ranks) {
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

  HeadRange queryHeads(int rank) {
    return HeadRange.all(shape.heads()).part(rank % groups, groups);
  }

  HeadRange kvHeads(int rank) {
    return HeadRange.all(shape.kvHeads()).part(rank % groups, groups);
  }
}
