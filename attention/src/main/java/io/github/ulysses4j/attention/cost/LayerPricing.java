package io.github.ulysses4j.attention.cost;

import static java.util.Comparator.comparingDouble;

import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.mask.VisibleRange;
import io.github.ulysses4j.attention.shape.TokenRange;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Prices one layer's attention, by running its program on a {@link PricingContext}.
 *
 * @param density the share of the visible pairs that a block mask leaves
 * @param throughPass whether the backward pass goes through an {@link AttentionPass}
 */
public record LayerPricing(
    HardwareRates rates,
    Scheme scheme,
    AttentionProblem problem,
    double density,
    boolean throughPass) {
  /** One rank's passes, and the peak of its pool with inputs, results and gradients. */
  public record RankEstimate(PassEstimate forward, PassEstimate backward, double peakBytes) {}

  /** Prices a few ranks that include the busiest one, with a sample of their steps and peers. */
  public List<RankEstimate> sampledRanks() {
    int ranks = problem.layout().ranks();
    // A long packed document or key ranges can make any rank the busiest.
    int busiest =
        problem.visible().mask().isOnlyBand()
            ? 0
            : IntStream.range(0, ranks).boxed().max(comparingDouble(this::pairsOf)).orElseThrow();
    return IntStream.of(Sampling.ranks(ranks, rates.nodeRanks(), busiest))
        .mapToObj(rank -> price(rank, true))
        .toList();
  }

  /** Prices a rank with every step and every peer, in time proportional to the number of ranks. */
  public RankEstimate exactly(int rank) {
    return price(rank, false);
  }

  private RankEstimate price(int rank, boolean sampled) {
    var memory = new MemoryCounter();
    List<PassEstimate> passes = List.of(new PassEstimate(), new PassEstimate());
    var next = passes.iterator();
    new DryRun(scheme, problem.onRank(rank), throughPass)
        .run(
            memory,
            memory,
            kept -> {
              PassEstimate pass = next.next();
              return new PricingContext(this, sampled, !next.hasNext(), memory, kept, pass);
            });
    return new RankEstimate(passes.getFirst(), passes.getLast(), memory.peak());
  }

  /** Returns the visible pairs of all heads and batch rows. */
  public double pairs() {
    return pairsOfQueries(0, problem.layout().length());
  }

  private double pairsOf(int rank) {
    return problem.layout().chunks(rank).stream()
        .mapToDouble(chunk -> pairsOfQueries(chunk.start(), chunk.length()))
        .sum();
  }

  private double pairsOfQueries(long start, long length) {
    var keys = new TokenRange(0, problem.layout().keys().length(), 0);
    return pairs(
        new VisibleRange.Block(new TokenRange(start, length, 0), keys), problem.shape().heads());
  }

  double pairs(VisibleRange.Block block, long heads) {
    return (double) heads * density * problem.visible().pairs(block, problem.shape().batch());
  }
}
