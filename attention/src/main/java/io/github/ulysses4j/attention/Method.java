package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.memory.CudaDevice;
import java.math.BigInteger;
import java.util.Objects;

/** A strategy with its settings, each 0 where the choice is the library's. */
record Method(Strategy strategy, int ringSize, int headGroups) {
  /** With four groups, three quarters of an all-gather's traffic hide behind the kernel. */
  private static final int FEWEST_GATHERS = 4;

  Method {
    Objects.requireNonNull(strategy, "strategy");
  }

  Method withRingSize(int size, int ranks) {
    Checks.require(
        strategy == Strategy.USP,
        "The ring size is %d, but %s has no such setting. Leave it out, or use usp.",
        size,
        strategy);
    Checks.require(
        size >= 1 && ranks % size == 0,
        "The ring size is %d, but it must be a divisor of the %d ranks. Give one, or leave it out.",
        size,
        ranks);
    return new Method(strategy, size, headGroups);
  }

  Method withHeadGroups(int groups) {
    Checks.require(
        strategy == Strategy.ULYSSES || strategy == Strategy.ALLGATHER,
        "There are %d head groups, but %s has no such setting."
            + " Leave it out, or use ulysses or allgather.",
        groups,
        strategy);
    Checks.require(groups >= 1, "There are %d head groups, but there must be at least 1.", groups);
    return new Method(strategy, ringSize, groups);
  }

  TokenLayout layout(long length, int ranks) {
    return switch (strategy) {
      case RING, USP, ALLGATHER -> TokenLayout.zigzag(length, ranks);
      case ULYSSES, DISTFLASH, MEGATRON, COLAI -> TokenLayout.contiguous(length, ranks);
    };
  }

  int ringSize(AttentionShape shape, int ranks) {
    return switch (strategy) {
      case RING, COLAI -> ranks;
      case ULYSSES, ALLGATHER, DISTFLASH, MEGATRON -> 1;
      case USP -> ringSize > 0 ? ringSize : ranks / gcd(ranks, shape.kvHeads());
    };
  }

  private static int gcd(int a, int b) {
    return BigInteger.valueOf(a).gcd(BigInteger.valueOf(b)).intValue();
  }

  Algorithm algorithm(Problem problem) {
    int ranks = problem.world().size();
    if (ranks == 1 && strategy != Strategy.COLAI) {
      return new OneRank(problem, Heads.all(problem.shape().heads()));
    }
    return switch (strategy) {
      case ULYSSES, RING, USP -> unified(problem, ranks / ringSize(problem.shape(), ranks));
      case ALLGATHER ->
          new AllGather(problem, headGroups > 0 ? headGroups : Math.max(ranks, FEWEST_GATHERS));
      case DISTFLASH -> new DistFlash(problem);
      case MEGATRON -> new Megatron(problem);
      case COLAI -> {
        Checks.require(
            !(problem.world().device() instanceof CudaDevice),
            "The colai strategy runs only on the CPU, but this rank is on %s. Use ring there.",
            problem.world().device());
        yield new RingSelfAttention(problem);
      }
    };
  }

  /** Ulysses within groups of this size, around a ring between the groups. Either may be absent. */
  private Algorithm unified(Problem problem, int groupSize) {
    if (groupSize == 1) {
      return new Ring(problem, Team.everyone(problem), Heads.all(problem.shape().heads()));
    }
    return new Ulysses(
        problem,
        Team.neighbours(problem, groupSize),
        Math.max(1, headGroups),
        heads ->
            groupSize == problem.world().size()
                ? new OneRank(problem, heads)
                : new Ring(problem, Team.acrossGroups(problem, groupSize), heads));
  }

  @Override
  public String toString() {
    return strategy
        + (ringSize > 0 ? " with a ring of " + ringSize : "")
        + (headGroups > 0 ? " with " + headGroups + " head groups" : "");
  }
}
