package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.Sketch.Layer;
import io.github.ulysses4j.memory.MemoryPool;
import java.util.ArrayList;
import java.util.Locale;
import java.util.stream.IntStream;

/**
 * The predicted cost of one layer's attention under one scheme: a forward and a backward pass, or
 * for a shape {@link AttentionShape#withoutBackward without one} just the first. Immutable; any
 * thread may use it.
 */
public final class LayerCost {
  /** Up to this many ranks, each is followed. */
  private static final int FEW_RANKS = 16;

  private final Scheme scheme;
  private final Layer layer;
  private final PassCost forward;
  private final PassCost backward;
  private final double peakBytes;

  LayerCost(Scheme scheme, Layer layer) {
    this.scheme = scheme;
    this.layer = layer;
    var forwards = new ArrayList<Sketch>();
    var backwards = new ArrayList<Sketch>();
    double peak = 0;
    for (int rank : examinedRanks()) {
      forwards.add(forward(layer, rank));
      backwards.add(backward(layer, rank));
      peak = Math.max(peak, peak(forwards.getLast(), backwards.getLast()));
    }
    forward = new PassCost(forwards, rank -> forward(layer.withEveryRound(), checked(rank)));
    backward = new PassCost(backwards, rank -> backward(layer.withEveryRound(), checked(rank)));
    // Ranks compare a digest of each tensor of the options, which shows only if there are no
    // tokens.
    long ranks = layer.layout().ranks();
    long digests = ranks > 1 ? ranks * layer.options().tensors().size() * Long.BYTES : 0;
    peakBytes = Math.max(peak, (double) MemoryPool.blockSize(digests));
  }

  /** Of many ranks, the extremes are at the ends and the middle, and at the edges of nodes. */
  private int[] examinedRanks() {
    int ranks = layer.layout().ranks();
    int node = layer.rates().nodeRanks();
    return ranks <= FEW_RANKS
        ? IntStream.range(0, ranks).toArray()
        : IntStream.of(0, node - 1, ranks / 2, (ranks - 1) / node * node, ranks - 2, ranks - 1)
            .filter(rank -> rank < ranks)
            .distinct()
            .toArray();
  }

  private int checked(int rank) {
    var _ = layer.layout().chunks(rank);
    return rank;
  }

  private Sketch forward(Layer priced, int rank) {
    var sketch = new Sketch(priced, rank);
    Outline.of(scheme, priced, rank).forward(sketch);
    return sketch;
  }

  private Sketch backward(Layer priced, int rank) {
    var sketch = new Sketch(priced, rank);
    if (priced.shape().hasBackward()) {
      int element = sketch.sizes.element();
      sketch.memory.statistic(queryRows(rank)); // the row sums
      sketch.touch(2 * queryRows(rank) * sketch.sizes.value() * element);
      Outline.of(scheme, priced, rank).backward(sketch, element, element);
    }
    return sketch;
  }

  private double peak(Sketch first, Sketch second) {
    int element = first.sizes.element();
    double queries = queryRows(first.rank);
    double keys = (double) layer.layout().keys().localLength(first.rank) * layer.shape().kvHeads();
    var count = new Footprint(first.sizes);
    double inputs = count.keys(queries, element) + count.pair(keys, element);
    double held = inputs + count.result(queries, element);
    if (!layer.shape().hasBackward()) {
      return held + first.memory.peak();
    }
    return held
        + count.values(queries, element)
        + Math.max(first.memory.peak(), first.keptBytes + inputs + second.memory.peak());
  }

  private double queryRows(int rank) {
    return (double) layer.layout().localLength(rank) * layer.shape().heads();
  }

  /** Returns what was priced. */
  public Scheme scheme() {
    return scheme;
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
  public double seconds() {
    return forward.seconds() + backward.seconds();
  }

  /** Returns the time that transfers add to both passes. */
  public double communicationSeconds() {
    return forward.communicationSeconds() + backward.communicationSeconds();
  }

  /** Returns the busiest rank's FLOPs over an even share of the visible pairs': 1 is ideal. */
  public double imbalance() {
    AttentionShape shape = layer.shape();
    double even = layer.pairs() * 2 * (shape.dim() + shape.valueDim()) / layer.layout().ranks();
    return even == 0 ? 1 : forward.flops() / even;
  }

  /** Returns the worst rank's peak use of its pool, with its inputs, results and gradients. */
  public double peakBytes() {
    return peakBytes;
  }

  /** Returns what an {@link AttentionPass} holds between the two passes, on the worst rank. */
  public double keptBytes() {
    return forward.most(sketch -> sketch.keptBytes);
  }

  /** Returns the scheme and its time in words. */
  @Override
  public String toString() {
    double share = seconds() == 0 ? 0 : communicationSeconds() / seconds();
    return String.format(
        Locale.ROOT, "%s: %.3g s, %.0f%% of it communication", scheme, seconds(), 100 * share);
  }
}
