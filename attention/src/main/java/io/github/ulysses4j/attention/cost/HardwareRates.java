package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.internal.BackwardItems;
import io.github.ulysses4j.attention.internal.HopperDims;
import io.github.ulysses4j.attention.shape.Checks;

/**
 * How long one rank takes for a piece of computation or communication.
 *
 * @param ranksPerDevice how many ranks take turns on the rank's device
 * @param published whether strategies communicate as in {@link CostModel#asPublished}
 */
public record HardwareRates(HardwareSpec hardware, int ranksPerDevice, boolean published) {
  /** A backward pass has five matrix products to the forward pass's two. */
  static final double BACKWARD_FLOPS = 2.5;

  /** The query rows that a kernel gives to one of a GPU's multiprocessors. */
  private static final double TILE = 128;

  /** The decode kernels' FLOP/s, as a share of the forward kernel's. It is an assumption. */
  private static final double DECODE_SHARE = 0.4;

  /**
   * The wide kernels' FLOP/s, as shares of the usual kernels'. They are assumptions: a strip has
   * half the queries, and the backward pass takes eight products instead of five, without wgmma.
   */
  private static final double WIDE_FORWARD_SHARE = 0.6;

  private static final double WIDE_BACKWARD_SHARE = 0.25;

  /**
   * How often Ring Self-Attention reads or writes each f32 score in one pass, when nothing is
   * fused. Forward: a product's write, two for the mask, five for the softmax and a product's read.
   * Backward: a product's write, five for the softmax's gradient and three products' reads.
   */
  private static final int SCORE_TOUCHES = 9;

  public static HardwareRates of(HardwareSpec hardware, int ranks, boolean published) {
    int node = (int) hardware.value(HardwareKey.NODE_RANKS);
    Checks.require(ranks >= 1, "There are %d ranks, but there must be at least 1.", ranks);
    Checks.require(
        ranks <= node || hardware.value(HardwareKey.NETWORK_BANDWIDTH) > 0,
        "There are %d ranks, but a node of %s has %d, and no network."
            + " Use fewer, or give it a network.bandwidth.",
        ranks,
        hardware.name(),
        node);
    boolean shared = hardware.value(HardwareKey.SHARED) > 0;
    return new HardwareRates(hardware, shared ? Math.min(ranks, node) : 1, published);
  }

  int nodeRanks() {
    return (int) hardware.value(HardwareKey.NODE_RANKS);
  }

  int multiprocessors() {
    return (int) hardware.value(HardwareKey.UNITS);
  }

  boolean isGpu() {
    return hardware.value(HardwareKey.GPU) > 0;
  }

  /**
   * Returns the time of a forward kernel call.
   *
   * @param pairs the visible query-key pairs, over all heads and batch rows
   * @param rows the queries, over all heads and batch rows
   */
  double forward(AttentionShape shape, double pairs, double rows) {
    double items = Math.ceil(rows / TILE);
    double share = runsWideKernels(shape) ? WIDE_FORWARD_SHARE : 1;
    return attention(shape, pairs, rows, items, share * hardware.value(HardwareKey.FORWARD));
  }

  /**
   * As {@link #forward}, for a call on a GPU's decode kernels. Its splits fill every
   * multiprocessor, and a second launch merges them.
   *
   * @param kvBytes the bytes of the keys and values that any query sees
   */
  double decode(AttentionShape shape, double pairs, double kvBytes) {
    double rate = DECODE_SHARE * hardware.value(HardwareKey.FORWARD);
    double products = attention(shape, pairs, 0, multiprocessors(), rate);
    return Math.max(products, elementwise(kvBytes, false)) + launch(0);
  }

  /** As {@link #forward}, for a backward call that has these work items on a GPU. */
  double backward(AttentionShape shape, double pairs, double rows, BackwardItems onGpu) {
    double items = isGpu() ? onGpu.count() : Math.ceil(rows / TILE);
    double share = runsWideKernels(shape) ? WIDE_BACKWARD_SHARE : 1;
    return attention(
        shape, pairs, rows, items, share * hardware.value(HardwareKey.BACKWARD) / BACKWARD_FLOPS);
  }

  private boolean runsWideKernels(AttentionShape shape) {
    return isGpu() && HopperDims.areWide(shape.dim(), shape.valueDim());
  }

  /**
   * Each row is charged some extra keys, for masked tiles, loads and stores. Each pair is charged
   * some extra head dims, for the softmax. A call with too few work items leaves units idle.
   */
  private double attention(
      AttentionShape shape, double pairs, double rows, double items, double rate) {
    double extra = hardware.value(HardwareKey.SOFTMAX_DIMS);
    double dim = hardware.value(HardwareKey.DIM);
    double dims = ((shape.dim() + shape.valueDim()) / 2.0 + extra) * dim / (dim + extra);
    double flops = 4 * dims * (pairs + rows * hardware.value(HardwareKey.EDGE_KEYS));
    double occupancy = Math.min(1, Math.max(1, items) / multiprocessors());
    return launch(flops / rate / occupancy);
  }

  /**
   * Returns the time of one of Ring Self-Attention's products, with its share of the softmax. A
   * forward pass has two products for each score, and a backward pass four.
   */
  double scoreProduct(double scores, double flops, boolean backward) {
    int products = backward ? 4 : 2;
    double measured =
        hardware.value(backward ? HardwareKey.SCORES_BACKWARD : HardwareKey.SCORES_FORWARD);
    return measured > 0
        ? ranksPerDevice * scores * measured / products
        : launch(flops / hardware.value(HardwareKey.MATMUL))
            + elementwise(scores * Float.BYTES * SCORE_TOUCHES / products, false);
  }

  /** Returns the time to read and write this many bytes, converting 16-bit elements if asked. */
  double elementwise(double bytes, boolean converts) {
    double conversion = hardware.value(HardwareKey.CONVERSION);
    double rate = converts && conversion > 0 ? conversion : hardware.value(HardwareKey.BANDWIDTH);
    return bytes == 0 ? 0 : launch(bytes / rate);
  }

  /** Returns the time that reading this many more bytes adds to a kernel. */
  double extraRead(double bytes) {
    return ranksPerDevice * bytes / hardware.value(HardwareKey.BANDWIDTH);
  }

  private double launch(double seconds) {
    return ranksPerDevice * (seconds + hardware.value(HardwareKey.LAUNCH));
  }

  /** Returns the time in which this many ranks all-gather, or reduce-scatter, this many bytes. */
  public double allGather(int ranks, double bytes) {
    int inNode = Math.min(ranks, nodeRanks());
    Traffic node = Traffic.NONE.plus(bytes / ranks, inNode - 1);
    Traffic network = Traffic.NONE.plus(bytes / ranks, ranks - inNode);
    return Math.max(links(node, network, true), copies(node, network));
  }

  /** Returns for how long an exchange keeps the links busy. Both kinds of link work at once. */
  double links(Traffic node, Traffic network, boolean gatherOrSum) {
    if (published && gatherOrSum && network.bytes() > 0) {
      // In NCCL's own collectives each byte enters a node once, and spreads over the node's links.
      double all = node.bytes() + network.bytes();
      return links(
          new Traffic(all - all / nodeRanks(), 0, node.peers()),
          new Traffic(all / nodeRanks(), 0, 1),
          false);
    }
    double port = hardware.value(HardwareKey.NETWORK_BANDWIDTH);
    return Math.max(
        link(
            node,
            hardware.value(HardwareKey.NODE_BANDWIDTH),
            hardware.value(HardwareKey.NODE_PEER_BANDWIDTH),
            HardwareKey.NODE_LATENCY),
        link(
            network,
            port * hardware.value(HardwareKey.NETWORK_SHARE),
            port,
            HardwareKey.NETWORK_LATENCY));
  }

  private double link(Traffic traffic, double toMany, double toOne, HardwareKey latency) {
    if (traffic.bytes() == 0) {
      return 0;
    }
    double rate = traffic.peers() > 1 ? toMany : toOne;
    return hardware.value(latency)
        + (traffic.peers() - 1) * hardware.value(HardwareKey.MESSAGE)
        + Math.max(traffic.bytes() / rate, traffic.largest() / toOne);
  }

  /** Returns the device's own time in an exchange, whose bytes it reads and writes. */
  double copies(Traffic node, Traffic network) {
    return elementwise(2 * (node.bytes() + network.bytes()), false);
  }
}
