package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.attention.strategy.HeadSplit;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import java.math.BigInteger;
import java.util.Objects;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * A strategy with its settings: what a {@link CostModel} prices, and what {@link
 * SequenceParallelAttention#of(Scheme, io.github.ulysses4j.collectives.Communicator)} runs.
 * Immutable; any thread may use it.
 */
public final class Scheme {
  /** With four groups, three quarters of an all-gather's traffic hide behind the kernel. */
  private static final int FEWEST_GATHERS = 4;

  private final Strategy strategy;

  /** This and the next are 0 if the caller has left the choice to the library. */
  private final int ringSize;

  private final int headGroups;
  private final boolean contiguous;

  private Scheme(Strategy strategy, int ringSize, int headGroups, boolean contiguous) {
    this.strategy = Objects.requireNonNull(strategy, "strategy");
    this.ringSize = ringSize;
    this.headGroups = headGroups;
    this.contiguous = contiguous;
  }

  /** Returns a strategy with the library's choice of settings. */
  public static Scheme of(Strategy strategy) {
    return new Scheme(strategy, 0, 0, false);
  }

  /**
   * Returns {@link Strategy#USP} with this ring degree: the number of Ulysses groups around its
   * ring. It must divide the number of ranks. A group is made of consecutive ranks, so with one
   * group for each host, the all-to-alls stay within hosts. By default the group size is the
   * largest that divides both the ranks and the KV heads.
   *
   * @throws IllegalArgumentException for another strategy
   */
  public Scheme withRingSize(int size) {
    Checks.require(
        strategy == Strategy.USP,
        "The ring size is %d, but %s has no such setting. Leave it out, or use usp.",
        size,
        strategy);
    Checks.require(
        size >= 1,
        "The ring size is %d, but it must be a divisor of the ranks. Give one, or leave it out.",
        size);
    return new Scheme(strategy, size, headGroups, contiguous);
  }

  /**
   * Returns this strategy as a pipeline over at most this many groups of heads. One group's
   * transfers then hide behind another's kernel, and only two groups' buffers exist at once; an
   * {@link AttentionPass} of Ulysses still keeps all of q, k and v. The bytes sent stay the same.
   *
   * <p>{@link Strategy#ULYSSES} splits each rank's query heads, and by default has one group.
   * {@link Strategy#ALLGATHER} splits the KV heads, and by default has as many groups as ranks, but
   * at least four.
   *
   * @throws IllegalArgumentException for another strategy
   */
  public Scheme withHeadGroups(int groups) {
    Checks.require(
        strategy == Strategy.ULYSSES || strategy == Strategy.ALLGATHER,
        "There are %d head groups, but %s has no such setting."
            + " Leave it out, or use ulysses or allgather.",
        groups,
        strategy);
    Checks.require(groups >= 1, "There are %d head groups, but there must be at least 1.", groups);
    return new Scheme(strategy, ringSize, groups, contiguous);
  }

  /**
   * Returns this scheme with {@link TokenLayout#contiguous} as its layout. A ring then sends far
   * less under a short window, but is unbalanced under a plain causal mask.
   */
  public Scheme withContiguousLayout() {
    return new Scheme(strategy, ringSize, headGroups, prefersZigzag());
  }

  /** Returns the strategy. */
  public Strategy strategy() {
    return strategy;
  }

  /** Returns what {@link #withRingSize} was given. */
  public OptionalInt givenRingSize() {
    return ringSize > 0 ? OptionalInt.of(ringSize) : OptionalInt.empty();
  }

  /** Returns what {@link #withHeadGroups} was given. */
  public OptionalInt givenHeadGroups() {
    return headGroups > 0 ? OptionalInt.of(headGroups) : OptionalInt.empty();
  }

  /** Returns the layout that suits it, as {@link SequenceParallelAttention#layout} does. */
  public TokenLayout layout(long length, int ranks) {
    return prefersZigzag() && !contiguous
        ? TokenLayout.zigzag(length, ranks)
        : TokenLayout.contiguous(length, ranks);
  }

  private boolean prefersZigzag() {
    return switch (strategy) {
      case RING, USP, ALLGATHER -> true;
      case ULYSSES, DISTFLASH, MEGATRON, COLAI -> false;
    };
  }

  /**
   * Returns the number of ranks, or of USP groups, around its ring: 1 for a strategy without a
   * ring.
   */
  public int ringSize(AttentionShape shape, int ranks) {
    return switch (strategy) {
      case RING, COLAI -> ranks;
      case ULYSSES, ALLGATHER, DISTFLASH, MEGATRON -> 1;
      case USP -> ringSize > 0 ? ringSize : ranks / gcd(ranks, shape.kvHeads());
    };
  }

  /** Returns how many groups of heads its pipeline has: 1 for a strategy without one. */
  public int headGroups(AttentionShape shape, int ranks) {
    if (ranks == 1) {
      return 1;
    }
    return strategy == Strategy.ALLGATHER
        ? Math.min(shape.kvHeads(), headGroups > 0 ? headGroups : Math.max(ranks, FEWEST_GATHERS))
        : HeadSplit.of(shape, ranks, Math.max(1, headGroups)).stages();
  }

  private static int gcd(int a, int b) {
    return BigInteger.valueOf(a).gcd(BigInteger.valueOf(b)).intValue();
  }

  /** Refuses options that this strategy does not support. */
  void checkSupports(AttentionOptions options) {
    Checks.require(
        strategy != Strategy.COLAI || options.values().isPlain(),
        "The options are: %s. The colai strategy takes only the causal mask and a scale."
            + " Any other strategy takes them all.",
        options);
  }

  void checkSupports(Device device) {
    Checks.require(
        strategy != Strategy.COLAI || !(device instanceof CudaDevice),
        "The colai strategy runs only on the CPU, but this rank is on %s. Use ring there.",
        device);
  }

  void checkFits(int ranks) {
    checkRing(Math.max(1, ringSize), ranks);
  }

  /** Refuses a ring size for these ranks, if this strategy has one. */
  void checkRing(int size, int ranks) {
    Checks.require(
        strategy != Strategy.USP || (size >= 1 && ranks % size == 0),
        "The ring size is %d, but it must be a divisor of the %d ranks. Give one, or leave it out.",
        size,
        ranks);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Scheme that
        && strategy == that.strategy
        && ringSize == that.ringSize
        && headGroups == that.headGroups
        && contiguous == that.contiguous;
  }

  @Override
  public int hashCode() {
    return Objects.hash(strategy, ringSize, headGroups, contiguous);
  }

  @Override
  public String toString() {
    return strategy
        + (ringSize > 0 ? " with a ring of " + ringSize : "")
        + (headGroups > 0 ? " with " + headGroups + " head groups" : "")
        + (contiguous ? " on contiguous shards" : "");
  }
}
