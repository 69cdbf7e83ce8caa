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
  public static final int MOST_RANKS = 1 << 16;

  /** Where the search for a length ends. */
  public static final long LONGEST = 1L << 36;

  private static final int CROSSOVER_RANKS = 1 << 14;
  private static final long LENGTH_STEP = 1024;

  private final Hardware hardware;
  private final TrainingJob job;
  private final PricedStack stack;
  private final Optional<Scheme> only;
  private final Map<Integer, StepCost> quickestByRanks = new ConcurrentHashMap<>();

  /**
   * Takes the job's ranks and its rows in all, and tries each way of dealing them.
   *
   * @param only the one scheme to try, if not all
   */
  public Planner(Hardware hardware, TrainingJob job, PricedStack stack, Optional<Scheme> only) {
    this.hardware = hardware;
    this.job = job;
    this.stack = stack;
    this.only = only;
  }

  /** Returns the hardware. */
  public Hardware hardware() {
    return hardware;
  }

  /** Returns the job as it was given. */
  public TrainingJob job() {
    return job;
  }

  /** Returns the memory that each of its ranks can have. */
  public double memoryBytes() {
    return CostModel.of(hardware, job.mesh().ranks()).memoryBytes();
  }

  /**
   * Returns each strategy in each mesh, with the settings that suit it best there. Those that fit
   * come first, then those that are priced as they would run, and then the quicker.
   */
  public List<StepCost> candidates() {
    record Kind(Strategy strategy, int ringSize, int dataParallel) {}
    Map<Kind, StepCost> best = new LinkedHashMap<>();
    for (Mesh mesh : meshes(job.mesh().ranks())) {
      for (Scheme scheme : schemes(job.withMesh(mesh))) {
        StepCost cost = fitted(job.withMesh(mesh), scheme);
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
    List<StepCost> runnable = runnable(candidates);
    Optional<StepCost> smallest =
        runnable.stream().min(Comparator.comparingDouble(StepCost::peakBytes));
    return Stream.of(false, true)
        .filter(offload -> !job.offload() && !job.recomputing(offload).equals(job))
        .filter(offload -> smallest.filter(cost -> saving(cost, offload).fits()).isPresent())
        .flatMap(offload -> runnable.stream().map(cost -> saving(cost, offload)))
        .filter(StepCost::fits)
        .findFirst();
  }

  private StepCost saving(StepCost candidate, boolean offload) {
    return cost(candidate.job().recomputing(offload), candidate.scheme());
  }

  /** Leaves out the baselines, unless one was asked for. */
  private List<StepCost> runnable(List<StepCost> candidates) {
    return candidates.stream()
        .filter(candidate -> only.isPresent() || !isBaseline(candidate.scheme().strategy()))
        .toList();
  }

  /** Returns whether {@code ulysses train} can run a candidate on this hardware. */
  public boolean runs(StepCost candidate) {
    return candidate.scheme().strategy() != Strategy.COLAI
        || (!hardware.isGpu()
            && candidate.job().strictestOptions().equals(candidate.job().options(0)));
  }

  /**
   * Returns the stack that a strategy is priced in. On GPUs, a baseline stands for its original.
   */
  public PricedStack stackOf(Strategy strategy) {
    return stack == PricedStack.OURS && isBaseline(strategy) && hardware.isGpu()
        ? PricedStack.PUBLISHED_ATTENTION
        : stack;
  }

  /**
   * Returns what fits at the greatest length, to 1%, if anything does at 1K tokens. All ranks then
   * share each row, and take one at a time.
   */
  public Optional<StepCost> longest() {
    int ranks = job.mesh().ranks();
    // Past one tile the MLP's inputs are no longer kept, so memory falls before it rises again.
    long oneTile = Math.min(LONGEST / 8, (long) ranks * job.passOptions().layerTile());
    TrainingJob byRow =
        job.withMesh(new Mesh(ranks, 1, 1, Math.toIntExact(job.mesh().rows())))
            .withSeq(8 * oneTile);
    List<StepCost> smallestFirst =
        runnable(schemes(byRow).stream().map(scheme -> cost(byRow, scheme)).toList()).stream()
            .sorted(Comparator.comparingDouble(StepCost::peakBytes))
            .toList();
    StepCost longest = null;
    for (StepCost small : smallestFirst.subList(0, Math.min(3, smallestFirst.size()))) {
      long beaten = longest == null ? 0 : longest.job().seq();
      longest =
          longer(byRow, small.scheme(), Math.max(beaten, oneTile))
              .or(() -> beaten < oneTile ? longer(byRow, small.scheme(), beaten) : Optional.empty())
              .orElse(longest);
    }
    return Optional.ofNullable(longest);
  }

  private Optional<StepCost> longer(TrainingJob at, Scheme scheme, long than) {
    StepCost fitting = null;
    long tooLong = LONGEST + LENGTH_STEP;
    for (long length = next(than); length < tooLong; ) {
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
      length = Math.max(next(known), middle);
    }
    return Optional.ofNullable(fitting);
  }

  private static long next(long length) {
    return Math.ceilDiv(length + length / 100 + 1, LENGTH_STEP) * LENGTH_STEP;
  }

  /**
   * Returns the least power of two of ranks on which the quickest candidate, memory aside, waits
   * for longer than it computes. The length and the rows stay as they are.
   *
   * @param waiting which of its waits count
   */
  public OptionalInt crossover(ToDoubleFunction<StepCost> waiting) {
    // The share can fall again, where kernel calls become too small, so every count is tried.
    for (int ranks = 2; ranks <= mostRanks(); ranks *= 2) {
      StepCost cost = quickest(ranks);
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

  /** More data groups mean less of attention's traffic, so only the mesh with the most is tried. */
  private StepCost quickest(int ranks) {
    return quickestByRanks.computeIfAbsent(
        ranks,
        _ -> {
          TrainingJob spread = job.withMesh(meshes(ranks).getLast());
          // A given ring size may not divide other counts, so there the library chooses one.
          List<Scheme> schemes = schemes(spread);
          return (schemes.isEmpty() ? List.of(Scheme.of(Strategy.USP)) : schemes)
              .stream()
                  .filter(scheme -> only.isPresent() || !isBaseline(scheme.strategy()))
                  .map(scheme -> cost(spread, scheme))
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
    if (only.isPresent()) {
      return only.filter(scheme -> group % scheme.givenRingSize().orElse(1) == 0).stream().toList();
    }
    if (group == 1 && job.mesh().ranks() > 1) {
      return List.of(Scheme.of(Strategy.ULYSSES)); // no row is split, so all are alike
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

  /** A group takes as many of its rows in a pass as fit, or one if not even that does. */
  private StepCost fitted(TrainingJob at, Scheme scheme) {
    int rows = at.mesh().batch();
    StepCost together = cost(at, scheme);
    if (together.fits() || rows == 1) {
      return together;
    }
    int[] batches = IntStream.rangeClosed(1, rows / 2).filter(batch -> rows % batch == 0).toArray();
    StepCost best = inPasses(at, scheme, 1);
    for (int fitting = 0, tooMany = batches.length; best.fits() && tooMany - fitting > 1; ) {
      int middle = (fitting + tooMany) / 2;
      StepCost cost = inPasses(at, scheme, batches[middle]);
      if (cost.fits()) {
        best = cost;
        fitting = middle;
      } else {
        tooMany = middle;
      }
    }
    return best;
  }

  private StepCost inPasses(TrainingJob at, Scheme scheme, int batch) {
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
