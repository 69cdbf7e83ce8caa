package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.BackwardItems;
import io.github.ulysses4j.attention.internal.Checks;

/**
 * How long a rank takes over a piece of work or of traffic.
 *
 * @param sharers how many ranks take turns on its device
 * @param published whether strategies communicate as in {@link CostModel#asPublished}
 */
record Rates(Hardware hardware, int sharers, boolean published) {
  /** The rows that a kernel gives to one unit of a GPU. */
  private static final double TILE = 128;

  static Rates of(Hardware hardware, int ranks, boolean published) {
    int node = (int) hardware.value(Figure.NODE_RANKS);
    Checks.require(ranks >= 1, "There are %d ranks, but there must be at least 1.", ranks);
    Checks.require(
        ranks <= node || hardware.value(Figure.NETWORK_BANDWIDTH) > 0,
        "There are %d ranks, but a node of %s has %d, and no network."
            + " Use fewer, or give it a network.bandwidth.",
        ranks,
        hardware.name(),
        node);
    boolean shared = hardware.value(Figure.SHARED) > 0;
    return new Rates(hardware, shared ? Math.min(ranks, node) : 1, published);
  }

  int nodeRanks() {
    return (int) hardware.value(Figure.NODE_RANKS);
  }

  boolean isGpu() {
    return hardware.isGpu();
  }

  /**
   * Returns the time of a forward kernel call. A row costs some keys more than it sees, for masked
   * tiles, loads and stores; and a pair some dims more than it has, for the softmax.
   *
   * @param pairs the visible ones, over all heads and batch rows
   * @param rows the queries, likewise
   */
  double forward(AttentionShape shape, double pairs, double rows) {
    double items = Math.ceil(rows / TILE);
    return attention(shape, pairs, rows, items, hardware.value(Figure.FORWARD));
  }

  /** As {@link #forward}, for a call that has these work items on a GPU. */
  double backward(AttentionShape shape, double pairs, double rows, BackwardItems onGpu) {
    double items = isGpu() ? onGpu.count() : Math.ceil(rows / TILE);
    return attention(shape, pairs, rows, items, hardware.value(Figure.BACKWARD) / 2.5);
  }

  int units() {
    return (int) hardware.value(Figure.UNITS);
  }

  private double attention(
      AttentionShape shape, double pairs, double rows, double items, double rate) {
    double extra = hardware.value(Figure.SOFTMAX_DIMS);
    double dim = hardware.value(Figure.DIM);
    double dims = ((shape.dim() + shape.valueDim()) / 2.0 + extra) * dim / (dim + extra);
    double flops = 4 * dims * (pairs + rows * hardware.value(Figure.EDGE_KEYS));
    double filled = Math.min(1, Math.max(1, items) / units());
    return call(flops / rate / filled);
  }

  double matmul(double flops) {
    return call(flops / hardware.value(Figure.MATMUL));
  }

  /** Returns the time of a pass that reads and writes this many bytes in all. */
  double memory(double bytes) {
    return bytes == 0 ? 0 : call(bytes / hardware.value(Figure.BANDWIDTH));
  }

  /** As {@link #memory(double)}, for a pass that has elements of this size to convert. */
  double memory(double bytes, int element) {
    double rate = hardware.value(Figure.CONVERSION);
    return element == Sizes.F32 || rate == 0 || bytes == 0 ? memory(bytes) : call(bytes / rate);
  }

  /** As {@link #memory(double, int)}, for a pass with arithmetic in it. */
  double fused(double bytes, int element) {
    double rate = hardware.value(Figure.FUSED);
    return rate == 0 || bytes == 0 ? memory(bytes, element) : call(bytes / rate);
  }

  private double call(double seconds) {
    return sharers * (seconds + hardware.value(Figure.LAUNCH));
  }

  /** Returns for how long an exchange keeps the links busy. The two kinds work at once. */
  double links(Traffic traffic) {
    Traffic.Load near = traffic.near();
    Traffic.Load far = traffic.far();
    if (published && traffic.isCollective() && far.bytes() > 0) {
      // The node's ports share what would otherwise enter each of them.
      double all = near.bytes() + far.bytes();
      near = new Traffic.Load(all - all / nodeRanks(), 0, near.peers());
      far = new Traffic.Load(all / nodeRanks(), 0, 1);
    }
    double port = hardware.value(Figure.NETWORK_BANDWIDTH);
    return Math.max(
        link(
            near,
            hardware.value(Figure.NODE_BANDWIDTH),
            hardware.value(Figure.NODE_PEER_BANDWIDTH),
            Figure.NODE_LATENCY),
        link(far, port * hardware.value(Figure.NETWORK_SHARE), port, Figure.NETWORK_LATENCY));
  }

  private double link(Traffic.Load load, double toMany, double toOne, Figure latency) {
    if (load.bytes() == 0) {
      return 0;
    }
    return hardware.value(latency)
        + (load.peers() - 1) * hardware.value(Figure.MESSAGE)
        + Math.max(load.bytes() / (load.peers() > 1 ? toMany : toOne), load.largest() / toOne);
  }

  /** Returns what an exchange takes of the device itself, which reads and writes its bytes. */
  double copies(Traffic traffic) {
    return memory(2 * (traffic.near().bytes() + traffic.far().bytes()));
  }
}
