package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.cost.LayerPricing;
import io.github.ulysses4j.attention.cost.LayerPricing.RankEstimate;
import java.util.List;
import java.util.Locale;

/**
 * The predicted cost of one layer's attention under one scheme: a forward and a backward pass, or
 * for a shape {@link AttentionShape#withoutBackward without one} just the first. Immutable; any
 * thread may use it.
 */
public final class LayerCost implements SchemeCost {
  private final LayerPricing layer;
  private final PassCost forward;
  private final PassCost backward;
  private final double peakBytes;

  LayerCost(LayerPricing layer) {
    this.layer = layer;
    List<RankEstimate> ranks = layer.sampledRanks();
    forward = new PassCost(layer, ranks, RankEstimate::forward);
    backward = new PassCost(layer, ranks, RankEstimate::backward);
    peakBytes = ranks.stream().mapToDouble(RankEstimate::peakBytes).max().orElseThrow();
  }

  @Override
  public Scheme scheme() {
    return layer.scheme();
  }

  /** Returns the cost of the forward pass. */
  public PassCost forward() {
    return forward;
  }

  /** Returns the cost of the backward pass. */
  public PassCost backward() {
    return backward;
  }

  /** Returns the time of both passes. */
  @Override
  public double seconds() {
    return forward.seconds() + backward.seconds();
  }

  /** Returns the time that transfers add to both passes. */
  @Override
  public double communicationSeconds() {
    return forward.communicationSeconds() + backward.communicationSeconds();
  }

  /**
   * Returns the busiest rank's FLOPs divided by an even share of the work. 1 is perfect balance.
   */
  public double imbalance() {
    AttentionShape shape = layer.problem().shape();
    double even =
        layer.pairs() * 2 * (shape.dim() + shape.valueDim()) / layer.problem().layout().ranks();
    return even == 0 ? 1 : forward.flops() / even;
  }

  /** Returns the worst rank's peak use of its pool, with its inputs, results and gradients. */
  @Override
  public double peakBytes() {
    return peakBytes;
  }

  /** Returns what an {@link AttentionPass} holds between the two passes, on the worst rank. */
  public double keptBytes() {
    return forward.most(rank -> rank.keptBytes);
  }

  /** Returns the scheme and its time in words. */
  @Override
  public String toString() {
    double share = seconds() == 0 ? 0 : communicationSeconds() / seconds();
    return String.format(
        Locale.ROOT, "%s: %.3g s, %.0f%% of it communication", scheme(), seconds(), 100 * share);
  }
}
