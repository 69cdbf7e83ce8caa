package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.cost.LayerPricing;
import io.github.ulysses4j.attention.cost.LayerPricing.RankEstimate;
import io.github.ulysses4j.attention.cost.PassEstimate;
import java.util.List;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;

/**
 * The predicted cost of one forward or backward pass. Each count is the maximum over the ranks.
 * Immutable; any thread may use it.
 */
public final class PassCost {
  private final LayerPricing layer;
  private final Function<RankEstimate, PassEstimate> pass;
  private final List<PassEstimate> ranks;
  private final PassEstimate.Times times;

  PassCost(
      LayerPricing layer, List<RankEstimate> ranks, Function<RankEstimate, PassEstimate> pass) {
    this.layer = layer;
    this.pass = pass;
    this.ranks = ranks.stream().map(pass).toList();
    times = PassEstimate.times(this.ranks, layer.rates().ranksPerDevice() > 1);
  }

  /** Returns the time of the whole pass. */
  public double seconds() {
    return times.total();
  }

  /** Returns the time that transfers add to it. Waiting for a slower rank is not counted. */
  public double communicationSeconds() {
    return times.total() - times.compute();
  }

  /** Returns the time of all transfers, whether they hide behind compute or not. */
  public double transferSeconds() {
    return times.transfer();
  }

  /** Returns the FLOPs of attention's products. */
  public double flops() {
    return most(rank -> rank.flops);
  }

  /**
   * Returns what {@link io.github.ulysses4j.collectives.Meter#bytesSent} will count on a rank. It
   * is exact, and takes time in proportion to the ranks.
   */
  public long bytesSent(int rank) {
    PassEstimate exact = pass.apply(layer.exactly(rank));
    return Math.round(exact.nodeBytes + exact.networkBytes);
  }

  /** Returns the bytes sent within the node. */
  public double nodeBytes() {
    return most(rank -> rank.nodeBytes);
  }

  /** Returns the bytes sent to other nodes. */
  public double networkBytes() {
    return most(rank -> rank.networkBytes);
  }

  /** Returns the messages sent within the node: one for each peer of each exchange. */
  public double nodeMessages() {
    return most(rank -> rank.nodeMessages);
  }

  /** Returns the messages sent to other nodes. */
  public double networkMessages() {
    return most(rank -> rank.networkMessages);
  }

  /** Returns the most pool memory that the pass holds beside its inputs and results. */
  public double scratchBytes() {
    return most(rank -> rank.scratchBytes);
  }

  double most(ToDoubleFunction<PassEstimate> count) {
    return ranks.stream().mapToDouble(count).max().orElseThrow();
  }
}
