package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.transformer.plan.TrainingJob.Mesh;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Searches the strategies and meshes of a job. Any thread may use it. */
public final class Planner {
  /** The most ranks that are planned for. */
  public static final int MAX_RANKS = 1 << 16;

  /** The upper limit of {@link #longest}, in tokens. */
  public static final long LONGEST = 1L << 36;

  private static final int CROSSOVER_RANKS = 1 << 14;
  private static final long LENGTH_STEP = 1024;

  private final Hardware hardware;
  private final TrainingJob job;
  private final PricedStack stack;
  private final Optional<Scheme> onlyScheme;
  private final Map<Integer, StepCost> fastestByRanks = new ConcurrentHashMap<>();

  /**
   * Uses only the job's total ranks and rows, and tries each way to divide them.
   *
   * @param onlyScheme the one scheme to try, or empty to try all
   */
  public Planner(
      Hardware hardware, TrainingJob job, PricedStack stack, Optional<Scheme> onlyScheme) {
    this.hardware = hardware;
    this.job = job;
    this.stack = stack;
    this.onlyScheme = onlyScheme;
  }

  public Hardware hardware() {
    return hardware;
  }

  public TrainingJob job() {
    return job;
  }

  /** Returns the memory available to each of the job's ranks. */
  public double memoryBytes() {
    return CostModel.of(hardware, job.mesh().ranks()).memoryBytes();
  }

  /**
   * Returns each strategy on each mesh, with its best settings. Candidates that fit and can run
   * come first. Within those, baselines priced as their original systems come last, and ties go by
   * speed.
   */
  public List<StepCost> candidates() {
    record Kind(Strategy strategy, int ringSize, int dataParallel) {}
    Map<Kind, StepCost> best = new LinkedHashMap<>();
    for (Mesh mesh : meshes(job.mesh().ranks())) {
      for (Scheme scheme : schemes(job.withMesh(mesh))) {
        StepCost cost = withLargestMicroBatch(job.withMesh(mesh), scheme);
        best.merge(
            new Kind(scheme.strategy(), cost.ringSize(), mesh.dataParallel()),
            cost,
            (first, second) -> order().compare(first, second) <= 0 ? first : second);
      }
    }
    return best.values().stream().sorted(order()).toList();
  }

  /** Returns the first candidate that fits with recomputation or, failing that, with offload. */
  public Optional<StepCost> remedy(List<StepCost> candidates) {
    List<StepCost> withoutBaselines = withoutBaselines(candidates);
    Optional<StepCost> smallest =
        withoutBaselines.stream().min(Comparator.comparingDouble(StepCost::peakBytes));
    return Stream.of(false, true)
        .filter(offload -> !job.offload() && !job.recomputing(offload).equals(job))
        .filter(
            offload -> smallest.filter(cost -> withRecomputation(cost, offload).fits()).isPresent())
        .flatMap(offload -> withoutBaselines.stream().map(cost -> withRecomputation(cost, offload)))
        .filter(StepCost::fits)
        .findFirst();
  }

  private StepCost withRecomputation(StepCost candidate, boolean offload) {
    return cost(candidate.job().recomputing(offload), candidate.scheme());
  }

  /** Leaves out Megatron and ColAI, unless the user asked for one of them. */
  private List<StepCost> withoutBaselines(List<StepCost> candidates) {
    return candidates.stream()
        .filter(candidate -> onlyScheme.isPresent() || !isBaseline(candidate.scheme().strategy()))
        .toList();
  }

  /** Returns whether {@code ulysses train} can run a candidate on this hardware. */
  public boolean runs(StepCost candidate) {
    return candidate.scheme().strategy() != Strategy.COLAI
        || (!hardware.isGpu()
            && candidate.job().strictestOptions().equals(candidate.job().options(0)));
  }

  /** Returns how a strategy is priced. On GPUs, a baseline is priced as its original system. */
  public PricedStack stackOf(Strategy strategy) {
    return stack == PricedStack.OURS && isBaseline(strategy) && hardware.isGpu()
        ? PricedStack.PUBLISHED_ATTENTION
        : stack;
  }

  /**
   * Returns the candidate that fits the longest sequence, to within 1%, or nothing if 1K tokens do
   * not fit. All ranks form one sequence-parallel group, with micro-batches of one row.
   */
  public Optional<StepCost> longest() {
    int ranks = job.mesh().ranks();
    // Past one tile the MLP's inputs are no longer kept, so memory falls before it rises again.
    long oneTile = Math.min(LONGEST / 8, (long) ranks * job.passOptions().layerTile());
    TrainingJob byRow =
        job.withMesh(new Mesh(ranks, 1, 1, Math.toIntExact(job.mesh().rows())))
            .withSeq(8 * oneTile);
    List<StepCost> smallestFirst =
        withoutBaselines(schemes(byRow).stream().map(scheme -> cost(byRow, scheme)).toList())
            .stream()
            .sorted(Comparator.comparingDouble(StepCost::peakBytes))
            .toList();
    StepCost longest = null;
    for (StepCost small : smallestFirst.subList(0, Math.min(3, smallestFirst.size()))) {
      long beaten = longest == null ? 0 : longest.job().seq();
      longest =
          longestFitting(byRow, small.scheme(), Math.max(beaten, oneTile))
              .or(
                  () ->
                      beaten < oneTile
                          ? longestFitting(byRow, small.scheme(), beaten)
                          : Optional.empty())
              .orElse(longest);
    }
    return Optional.ofNullable(longest);
  }

  private Optional<StepCost> longestFitting(TrainingJob at, Scheme scheme, long longerThan) {
    StepCost fitting = null;
    long tooLong = LONGEST + LENGTH_STEP;
    for (long length = nextLength(longerThan); length < tooLong; ) {
      StepCost cost = cost(at.withSeq(length), scheme);
      if (cost.fits()) {
        fitting = cost;
      } else if (fitting == null) {
        break;
      } else {
        tooLong = length;
      }
      long known = fitting.job().seq();
      long middle = (long) Math.sqrt((double) known * (double) tooLong) / LENGTH_STEP * LENGTH_STEP;
      length = Math.max(nextLength(known), middle);
    }
    return Optional.ofNullable(fitting);
  }

  private static long nextLength(long length) {
    return Math.ceilDiv(length + length / 100 + 1, LENGTH_STEP) * LENGTH_STEP;
  }

  /**
   * Returns the smallest power-of-two rank count at which the fastest candidate waits longer than
   * it computes. It ignores memory, and keeps the job's length and rows.
   *
   * @param waiting selects the waiting time that counts
   */
  public OptionalInt crossover(ToDoubleFunction<StepCost> waiting) {
    // The share of waiting can fall again when kernels get small, so bisection would be wrong.
    for (int ranks = 2; ranks <= mostRanks(); ranks *= 2) {
      StepCost cost = fastest(ranks);
      if (waiting.applyAsDouble(cost) > cost.computeSeconds()) {
        return OptionalInt.of(ranks);
      }
    }
    return OptionalInt.empty();
  }

  /** Returns the most ranks that {@link #crossover} tries. */
  public int mostRanks() {
    int wanted = Math.max(CROSSOVER_RANKS, job.mesh().ranks());
    boolean network = hardware.get("network.bandwidth") > 0;
    return Integer.highestOneBit(
        network ? wanted : (int) Math.min(wanted, hardware.get("node.ranks")));
  }

  /** Tries only the mesh with the most data groups, since it has the least attention traffic. */
  private StepCost fastest(int ranks) {
    return fastestByRanks.computeIfAbsent(
        ranks,
        _ -> {
          TrainingJob onRanks = job.withMesh(meshes(ranks).getLast());
          // The user's ring size may not divide this rank count. Then USP's default is used.
          List<Scheme> schemes = schemes(onRanks);
          return (schemes.isEmpty() ? List.of(Scheme.of(Strategy.USP)) : schemes)
              .stream()
                  .filter(scheme -> onlyScheme.isPresent() || !isBaseline(scheme.strategy()))
                  .map(scheme -> cost(onRanks, scheme))
                  .min(Comparator.comparingDouble(StepCost::seconds))
                  .orElseThrow();
        });
  }

  private List<Mesh> meshes(int ranks) {
    int rows = Math.toIntExact(job.mesh().rows());
    var meshes = new ArrayList<Mesh>();
    for (int groups = 1; groups <= Math.min(rows, ranks); groups++) {
      if (rows % groups == 0 && ranks % groups == 0) {
        meshes.add(new Mesh(ranks, groups, rows / groups, 1));
      }
    }
    return meshes;
  }

  private List<Scheme> schemes(TrainingJob job) {
    int group = job.mesh().group();
    if (onlyScheme.isPresent()) {
      return onlyScheme.filter(scheme -> group % scheme.givenRingSize().orElse(1) == 0).stream()
          .toList();
    }
    if (group == 1 && job.mesh().ranks() > 1) {
      return List.of(Scheme.of(Strategy.ULYSSES)); // no row is split, so all schemes cost the same
    }
    AttentionOptions options = job.strictestOptions();
    var schemes = new ArrayList<>(CostModel.choices(job.attentionShape(), group, options));
    for (Strategy strategy : Strategy.values()) {
      if (schemes.stream().noneMatch(scheme -> scheme.strategy() == strategy)) {
        schemes.add(Scheme.of(strategy));
      }
    }
    return List.copyOf(schemes);
  }

  /** Bisects for the largest micro-batch that fits, and falls back to one row. */
  private StepCost withLargestMicroBatch(TrainingJob at, Scheme scheme) {
    int rows = at.mesh().batch();
    StepCost together = cost(at, scheme);
    if (together.fits() || rows == 1) {
      return together;
    }
    int[] batches = IntStream.rangeClosed(1, rows / 2).filter(batch -> rows % batch == 0).toArray();
    StepCost best = withMicroBatch(at, scheme, 1);
    for (int fitting = 0, tooMany = batches.length; best.fits() && tooMany - fitting > 1; ) {
      int middle = (fitting + tooMany) / 2;
      StepCost cost = withMicroBatch(at, scheme, batches[middle]);
      if (cost.fits()) {
        best = cost;
        fitting = middle;
      } else {
        tooMany = middle;
      }
    }
    return best;
  }

  private StepCost withMicroBatch(TrainingJob at, Scheme scheme, int batch) {
    Mesh all = at.mesh();
    var mesh = new Mesh(all.ranks(), all.dataParallel(), batch, all.batch() / batch);
    return cost(at.withMesh(mesh), scheme);
  }

  private StepCost cost(TrainingJob at, Scheme scheme) {
    return StepCost.of(hardware, at, scheme, stackOf(scheme.strategy()));
  }

  private Comparator<StepCost> order() {
    return Comparator.comparing((StepCost cost) -> !(cost.fits() && runs(cost)))
        .thenComparing(cost -> stackOf(cost.scheme().strategy()) != stack)
        .thenComparingDouble(StepCost::seconds);
  }

  private static boolean isBaseline(Strategy strategy) {
    return strategy == Strategy.MEGATRON || strategy == Strategy.COLAI;
  }
}
