package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.Sketch.Layer;
import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/**
 * Predicts the time, traffic and memory of attention on some {@link Hardware}, with no rank
 * running. Consecutive ranks fill a node. It also prices the other work of a model, for a caller
 * that adds up a whole step.
 *
 * {@snippet :
 * var model = CostModel.of(Hardware.named("h100"), 64);
 * var shape = AttentionShape.of(DType.BF16, 1, 64, 128).withKvHeads(8);
 * LayerCost best = model.ranking(shape, 1 << 20, 1 << 20, AttentionOptions.causal()).getFirst();
 * }
 *
 * <p>Immutable; any thread may use it.
 */
public final class CostModel {
  /** More groups of heads hide little more, and make smaller kernel calls. */
  private static final int MOST_HEAD_GROUPS = 8;

  private final Rates rates;
  private final int ranks;
  private final boolean keeps;

  private CostModel(Rates rates, int ranks, boolean keeps) {
    this.rates = rates;
    this.ranks = ranks;
    this.keeps = keeps;
  }

  /**
   * Returns the model of a job with this many ranks in all.
   *
   * @throws IllegalArgumentException if they need a network, and the hardware has none
   */
  public static CostModel of(Hardware hardware, int ranks) {
    return new CostModel(Rates.of(hardware, ranks, false), ranks, true);
  }

  /** Returns the model of a caller that keeps no pass, and runs backward from saved tensors. */
  public CostModel withSavedTensors() {
    return new CostModel(rates, ranks, false);
  }

  /**
   * Returns the model of the strategies as their authors run them, to compare with their figures.
   * Gathers and sums use NCCL's own collectives, whose bytes enter each node once; ours send to
   * each rank directly, so that sums keep their order. DistFlashAttn returns its results in the
   * inputs' type, and Ring Self-Attention waits for each hop.
   */
  public CostModel asPublished() {
    return new CostModel(Rates.of(rates.hardware(), ranks, true), ranks, keeps);
  }

  /**
   * Returns a layer's cost. The layout may be for fewer than all ranks, where several groups run at
   * once. A block mask counts by its density, or as full if it is on a GPU.
   *
   * @throws IllegalArgumentException if the scheme cannot run this
   */
  public LayerCost layer(
      Scheme scheme, AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    Checks.require(
        layout.ranks() <= ranks,
        "The layout is for %d ranks, but the model has %d. Make the model for all ranks.",
        layout.ranks(),
        ranks);
    scheme.checkFits(layout.ranks());
    options.checkFits(shape.batch(), shape.heads(), layout.length(), layout.keys().length());
    Layer layer = describe(shape, layout, options, 1);
    boolean sparse =
        options.blockMask().filter(mask -> !(mask.device() instanceof CudaDevice)).isPresent();
    if (sparse && layer.pairs() > 0) {
      layer = describe(shape, layout, options, shape.visiblePairs(layout, options) / layer.pairs());
    }
    return new LayerCost(scheme, layer);
  }

  private Layer describe(
      AttentionShape shape, TokenLayout layout, AttentionOptions options, double density) {
    boolean kept = keeps && shape.hasBackward();
    return new Layer(
        rates, shape, layout, options, Reach.of(options, layout), density, kept, false);
  }

  /** Returns the cost of each of the {@link #choices}, the quickest first. */
  public List<LayerCost> ranking(
      AttentionShape shape, long queries, long keys, AttentionOptions options) {
    return choices(shape, ranks, options).stream()
        .map(
            scheme ->
                layer(scheme, shape, scheme.layout(queries, ranks).withKeyLength(keys), options))
        .sorted(Comparator.comparingDouble(LayerCost::seconds))
        .toList();
  }

  /**
   * Returns the schemes worth choosing among for a group of ranks: each strategy, Ulysses as a
   * pipeline too, and USP in each true mesh that leaves no rank without a head. All take any
   * options on any device, so {@link Strategy#COLAI} is not among them.
   */
  public static List<Scheme> choices(AttentionShape shape, int ranks, AttentionOptions options) {
    var schemes = new ArrayList<Scheme>();
    for (Strategy strategy : Strategy.values()) {
      Scheme plain = Scheme.of(strategy);
      switch (strategy) {
        case ULYSSES -> {
          schemes.add(plain);
          int groups = plain.withHeadGroups(MOST_HEAD_GROUPS).headGroups(shape, ranks);
          if (groups > 1) {
            schemes.add(plain.withHeadGroups(groups));
          }
        }
        case RING -> addLayouts(schemes, plain, options);
        case USP -> addMeshes(schemes, shape, ranks, options);
        case COLAI -> {}
        case ALLGATHER, DISTFLASH, MEGATRON -> schemes.add(plain);
      }
    }
    return List.copyOf(schemes);
  }

  private static void addMeshes(
      List<Scheme> schemes, AttentionShape shape, int ranks, AttentionOptions options) {
    for (int group = Math.min(ranks / 2, shape.heads()); group > 1; group--) {
      if (ranks % group == 0) {
        addLayouts(schemes, Scheme.of(Strategy.USP).withRingSize(ranks / group), options);
      }
    }
  }

  private static void addLayouts(List<Scheme> schemes, Scheme ring, AttentionOptions options) {
    schemes.add(ring);
    if (options.hasWindow() || options.packedDocuments() != null) {
      schemes.add(ring.withContiguousLayout());
    }
  }

  /** Returns the time of a rank's matrix product of this many FLOPs. */
  public double matmulSeconds(double flops) {
    return rates.matmul(flops);
  }

  /** Returns the time of a rank's elementwise pass, which reads and writes this many bytes. */
  public double memorySeconds(double bytes, DType dtype) {
    return rates.memory(bytes, dtype.byteSize());
  }

  /** As {@link #memorySeconds}, for a pass that also computes, such as a norm or an activation. */
  public double fusedSeconds(double bytes, DType dtype) {
    return rates.fused(bytes, dtype.byteSize());
  }

  /** Returns the time in which all ranks gather, or sum and scatter, a vector of this size. */
  public double allGatherSeconds(double bytes) {
    Team team = Team.everyone(TokenLayout.contiguous(0, ranks), 0);
    Spread each = Spread.ofEqual(team, 1, rates.nodeRanks());
    Traffic traffic = new Traffic().toHeads(each, each, bytes / ranks).collective();
    return Math.max(rates.links(traffic), rates.copies(traffic));
  }

  /** Returns the time of a rank's copy between its device and the host. */
  public double hostCopySeconds(double bytes) {
    return rates.sharers() * bytes / rates.hardware().value(Figure.HOST_BANDWIDTH);
  }

  /** Returns a rank's share of its host's memory. */
  public double hostBytes() {
    return rates.hardware().value(Figure.HOST_MEMORY) / Math.min(ranks, rates.nodeRanks());
  }

  /** Returns the memory that each rank can have. */
  public double memoryBytes() {
    return rates.hardware().value(Figure.MEMORY) / rates.sharers();
  }
}
