package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.LocalHardware;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.checkpoint.StartingPoint;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.plan.StepCost;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import io.github.ulysses4j.transformer.run.TrainingRun;
import io.github.ulysses4j.transformer.train.ExecutionConfig;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.StringJoiner;

/**
 * A workload whose step is one step of {@code train}, on random weights and tokens.
 *
 * @param execution the memory options; each point replaces the strategy and the data groups
 */
record TrainingSweepWorkload(
    String model,
    StartingPoint origin,
    DType dtype,
    int batch,
    ExecutionConfig execution,
    long seed)
    implements SweepWorkload {

  /** Reads the config alone, since a step's cost does not depend on the weights' values. */
  static TrainingSweepWorkload open(
      Path path, DType dtype, int batch, ExecutionConfig execution, long seed) {
    StartingPoint origin =
        StartingPoint.ofModel(Files.isDirectory(path) ? path.resolve(ModelFolder.CONFIG) : path);
    return new TrainingSweepWorkload(path.toString(), origin, dtype, batch, execution, seed);
  }

  ModelConfig config() {
    return origin.model().config();
  }

  @Override
  public AttentionShape shape() {
    return AttentionShape.of(dtype, batch, config().heads(), config().dim())
        .withKvHeads(config().kvHeads());
  }

  @Override
  public boolean isCausal() {
    return true;
  }

  @Override
  public String describe() {
    ModelConfig config = config();
    var parts = new StringJoiner(", ");
    parts.add(Text.count(ParameterGroup.parameterCount(config), "parameter"));
    parts.add(Text.count(config.layers(), "layer") + " of width " + config.hidden());
    parts.add(Text.count(config.heads(), "head") + " of " + config.dim());
    parts.add(Text.count(config.kvHeads(), "KV head"));
    List<Integer> windows = config.windows().stream().filter(window -> window > 0).toList();
    if (!windows.isEmpty()) {
      String where =
          windows.size() == config.layers() ? "" : " in " + Text.count(windows.size(), "layer");
      parts.add("a window of " + windows.getFirst() + where);
    }
    return parts + "; " + settings();
  }

  private String settings() {
    var parts = new StringJoiner(", ");
    parts.add("batch " + batch).add(dtype.toString()).add("ZeRO stage " + execution.zero());
    if (execution.offload().isPresent()) {
      parts.add("offload");
    } else if (execution.recompute()) {
      parts.add("recompute");
    }
    execution.tile().ifPresent(tile -> parts.add("tiles of " + tile));
    if (execution.deterministic()) {
      parts.add("deterministic");
    }
    return parts.toString();
  }

  @Override
  public String memoryAdvice() {
    return "Use --recompute, --offload DIR, --dtype bf16, a smaller --tile or a shorter length.";
  }

  @Override
  public Hardware calibrate(RankContext context, long memoryLimit) {
    return LocalHardware.measure(context, config(), shape(), memoryLimit);
  }

  @Override
  public PointCost predict(Hardware hardware, SweepPoint point) {
    TrainingJob job =
        execution(point).training(config(), recipe(point, List.of(), 1), point.ranks());
    StepCost cost = StepCost.of(hardware, job, point.variant().scheme());
    return new PointCost(
        cost.seconds(),
        cost.exchangeSeconds(),
        cost.communicationSeconds(),
        (long) cost.peakBytes());
  }

  @Override
  public Optional<PointCost> measure(SweepPointRun pointRun) {
    return new TrainingSteps(pointRun, this).run();
  }

  /** Returns the plan of the training run that measures a point, on a data file. */
  TrainingRun.Plan plan(SweepPoint point, Path data, int steps) {
    TrainingRecipe recipe = recipe(point, List.of(data), steps);
    return new TrainingRun.Plan(origin, recipe, execution(point), Optional.empty(), 0);
  }

  private TrainingRecipe recipe(SweepPoint point, List<Path> data, int steps) {
    int seq = Math.toIntExact(point.length());
    return new TrainingRecipe(
        data, false, seed, seq, batch, 1, steps, dtype, TrainingRecipe.DEFAULT.optimizer());
  }

  private ExecutionConfig execution(SweepPoint point) {
    return new ExecutionConfig(
        point.dataParallel(),
        execution.zero(),
        point.variant()::attention,
        execution.tile(),
        execution.recompute(),
        execution.offload(),
        execution.deterministic());
  }
}
