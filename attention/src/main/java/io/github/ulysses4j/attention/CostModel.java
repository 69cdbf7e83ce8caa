package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.cost.HardwareKey;
import io.github.ulysses4j.attention.cost.HardwareRates;
import io.github.ulysses4j.attention.cost.LayerPricing;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * Predicts the time, traffic and memory of attention on some {@link Hardware}, with no rank
 * running. It runs each strategy's real program on tensors without data. Consecutive ranks fill a
 * node.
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
  /** More head groups than this overlap little more, and make the kernel calls smaller. */
  private static final int MOST_HEAD_GROUPS = 8;

  private final HardwareRates rates;
  private final int ranks;
  private final boolean throughPass;

  private CostModel(HardwareRates rates, int ranks, boolean throughPass) {
    this.rates = rates;
    this.ranks = ranks;
    this.throughPass = throughPass;
  }

  /**
   * Returns the model of a job with this many ranks in all.
   *
   * @throws IllegalArgumentException if they need a network, and the hardware has none
   */
  public static CostModel of(Hardware hardware, int ranks) {
    return new CostModel(HardwareRates.of(hardware.spec, ranks, false), ranks, true);
  }

  /** Returns the model of a caller that keeps no pass, and runs backward from saved tensors. */
  public CostModel withSavedTensors() {
    return new CostModel(rates, ranks, false);
  }

  /**
   * Returns the model of the strategies as their authors run them, to compare with their figures.
   * Gathers and sums use NCCL's own collectives, whose bytes enter each node once; ours send to
   * each rank directly, so that sums keep their order. DistFlashAttn returns its results in the
   * inputs' type, and Ring Self-Attention waits for each hop. No kernel merges as it writes.
   */
  public CostModel asPublished() {
    return new CostModel(HardwareRates.of(rates.hardware(), ranks, true), ranks, throughPass);
  }

  /**
   * Returns a layer's cost. The layout may be for fewer than all ranks, where several groups run at
   * once. A block mask scales the work by the share of pairs that it leaves. One in GPU memory is
   * not read, and counts as hiding nothing; with a dense mask, neither is read.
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
    AttentionProblem problem = options.problem(0, shape, layout);
    scheme.checkSupports(options);
    var dense = new LayerPricing(rates, scheme, problem, 1, throughPass);
    boolean sparse =
        options.mask().isEmpty()
            && options
                .blockMask()
                .map(mask -> !(mask.device() instanceof CudaDevice))
                .orElse(problem.visible().mask().hasHoles());
    double density =
        sparse && dense.pairs() > 0 ? shape.visiblePairs(layout, options) / dense.pairs() : 1;
    return new LayerCost(new LayerPricing(rates, scheme, problem, density, throughPass));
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
   * Returns the schemes worth comparing for a group of ranks: each strategy, Ulysses with head
   * groups too, and USP with each group size that leaves no rank without a head. {@link
   * Strategy#COLAI} is left out, since it does not support every option and device.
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
    if (options.values().hasWindow() || !options.values().spec().isEmpty()) {
      schemes.add(ring.withContiguousLayout());
    }
  }

  /**
   * Chooses the quickest scheme that fits the ranks' memory, or the smallest if none fits. It is
   * collective: rank 0 prices the schemes, and every rank gets its choice.
   *
   * @param schemes the same on every rank, such as the {@link #choices}
   * @param price called on rank 0 for each scheme
   * @param report called on rank 0 with all the costs, the chosen one first
   */
  public Scheme choose(
      Communicator world,
      List<Scheme> schemes,
      Function<Scheme, SchemeCost> price,
      Consumer<List<SchemeCost>> report) {
    Comparator<SchemeCost> order =
        Comparator.comparingDouble((SchemeCost cost) -> Math.max(memoryBytes(), cost.peakBytes()))
            .thenComparingDouble(SchemeCost::seconds);
    return CollectiveCall.run(
        world,
        () -> {
          Checks.require(!schemes.isEmpty(), "There are no schemes to choose from. Give one.");
          world.agree("choose among " + schemes);
          long chosen = 0;
          if (world.rank() == 0) {
            List<SchemeCost> costs = schemes.stream().map(price).toList();
            List<SchemeCost> ranked = costs.stream().sorted(order).toList();
            report.accept(ranked);
            chosen = costs.indexOf(ranked.getFirst());
          }
          return schemes.get((int) world.allGatherLongs(chosen)[0][0]);
        });
  }

  /**
   * Returns the time in which all ranks all-gather, or reduce-scatter, this many bytes, as in ZeRO.
   */
  public double allGatherSeconds(double bytes) {
    return rates.allGather(ranks, bytes);
  }

  /** Returns the memory that each rank can have. */
  public double memoryBytes() {
    return rates.hardware().value(HardwareKey.MEMORY) / rates.ranksPerDevice();
  }
}
