package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.collectives.ShardedLayer;
import io.github.ulysses4j.collectives.ShardedParameters;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.data.MicroBatch;
import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.kernels.Kernels;
import io.github.ulysses4j.transformer.model.ModelContext;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.model.ShardedTransformer;
import java.util.List;

/**
 * One rank's part of a model in training: its parameters, passes and optimizer. Every rank makes
 * the same calls. Whoever makes it closes it.
 */
public final class Trainer implements AutoCloseable {
  /**
   * The result of a step's micro-batches, identical on all ranks.
   *
   * @param loss the mean over all ranks' labels, or 0 if there are none
   * @param norm the global norm of the loss's gradient
   */
  public record Outcome(double loss, double norm, long labels) {
    public boolean isFinite() {
      return Double.isFinite(loss) && Double.isFinite(norm);
    }
  }

  private final TrainingMesh mesh;
  private final ModelContext context;
  private final TrainingRecipe recipe;
  private final Kernels kernels;
  private final List<ParameterGroup> units;
  private final ShardedParameters parameters;
  private final AdamW optimizer;
  private final ShardedTransformer model;

  /** Allocates the state, which {@link AdamW#load} must then fill. Borrows the storage. */
  public Trainer(
      TrainingMesh mesh,
      ModelContext context,
      TrainingRecipe recipe,
      int zero,
      OffloadStore storage) {
    this.mesh = mesh;
    this.context = context;
    this.recipe = recipe;
    kernels = Kernels.on(context.device());
    units = ParameterGroup.of(context.config());
    long[] sizes = units.stream().mapToLong(ParameterGroup::size).toArray();
    parameters = ShardedParameters.open(mesh.zeroGroup(), zero, recipe.dtype(), sizes);
    try {
      optimizer = new AdamW(kernels, units, parameters, storage);
      model = new ShardedTransformer(context, kernels, parameters, storage);
    } catch (RuntimeException | Error e) {
      parameters.close();
      throw e;
    }
  }

  /** Runs forward and backward on each micro-batch, and sums the gradients over all ranks. */
  public Outcome computeGradients(List<PackedRow> rows, ShardedTransformer.Observer observer) {
    parameters.clearGradients();
    double loss = 0;
    long labels = 0;
    for (int first = 0; first < rows.size(); first += context.batch()) {
      MicroBatch batch = batchOf(rows, first);
      try (var _ = mesh.world().span("forward and backward")) {
        loss += model.lossAndGradient(batch, observer);
      }
      labels += batch.labelCount();
    }
    parameters.sumGradients();
    List<Tensor> mine =
        parameters.layers().stream()
            .map(layer -> layer.distinctPart(layer.gradientShard()))
            .toList();
    return outcome(loss, labels, kernels.sumOfSquares(mine));
  }

  /** Runs forward on the first micro-batch only. The outcome's norm is 0. */
  public Outcome evaluate(List<PackedRow> rows, ShardedTransformer.Observer observer) {
    MicroBatch batch = batchOf(rows, 0);
    return outcome(model.loss(batch, observer), batch.labelCount(), 0);
  }

  private MicroBatch batchOf(List<PackedRow> rows, int first) {
    return new MicroBatch(
        rows.subList(first, first + context.batch()), context.layout(), context.rank());
  }

  private Outcome outcome(double loss, long labels, double squares) {
    var all = new RankValues(mesh.world().allGatherDoubles(loss, (double) labels, squares));
    double divisor = Math.max(1, all.sum(1));
    return new Outcome(all.sum(0) / divisor, Math.sqrt(all.sum(2)) / divisor, (long) all.sum(1));
  }

  /** Clips the gradients that gave this outcome, and updates the weights. Steps count from 1. */
  public void update(long step, Outcome outcome) {
    double clip = recipe.optimizer().clip();
    double clipped = clip > 0 ? Math.min(1, clip / (outcome.norm() + 1e-6)) : 1;
    double scale = clipped / (double) Math.max(1, outcome.labels());
    try (var _ = mesh.world().span("optimizer")) {
      optimizer.step(step, recipe.rateAt(step), scale, recipe.optimizer());
    }
  }

  public TrainingMesh mesh() {
    return mesh;
  }

  public List<ParameterGroup> units() {
    return units;
  }

  public List<ShardedLayer> layers() {
    return parameters.layers();
  }

  public AdamW optimizer() {
    return optimizer;
  }

  @Override
  public void close() {
    model.close();
    parameters.close();
  }
}
