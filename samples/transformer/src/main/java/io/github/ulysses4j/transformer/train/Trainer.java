package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.collectives.ShardedLayer;
import io.github.ulysses4j.collectives.ShardedParameters;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.data.MicroBatch;
import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.kernels.Kernels;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.model.ModelContext;
import io.github.ulysses4j.transformer.model.ShardedTransformer;
import io.github.ulysses4j.transformer.model.WeightSource;
import java.util.List;

/**
 * One rank's part of a model in training: its parameters, passes and optimizer. Every rank makes
 * the same calls. Whoever makes it closes it.
 */
final class Trainer implements AutoCloseable {
  /**
   * What a step's passes found, alike on all ranks.
   *
   * @param loss the mean over all ranks' labels, or 0 if there are none
   * @param norm the global norm of the loss's gradient
   */
  record Outcome(double loss, double norm, long labels) {
    /** Returns whether an update may follow. */
    boolean isFinite() {
      return Double.isFinite(loss) && Double.isFinite(norm);
    }
  }

  private final TrainingMesh groups;
  private final ModelContext setup;
  private final TrainingRecipe recipe;
  private final Kernels kernels;
  private final List<ParameterGroup> units;
  private final ShardedParameters parameters;
  private final AdamW optimizer;
  private final ShardedTransformer model;

  /** Allocates the model's state, which {@link #load} must then fill. It borrows the storage. */
  Trainer(TrainingMesh groups, ModelContext setup, TrainingRecipe recipe, int zero, OffloadStore storage) {
    this.groups = groups;
    this.setup = setup;
    this.recipe = recipe;
    kernels = Kernels.on(setup.device());
    units = ParameterGroup.of(setup.config());
    long[] sizes = units.stream().mapToLong(ParameterGroup::size).toArray();
    parameters = ShardedParameters.open(groups.replicas(), zero, recipe.dtype(), sizes);
    try {
      optimizer = new AdamW(kernels, units, parameters, storage);
      model = new ShardedTransformer(setup, kernels, parameters, storage);
    } catch (RuntimeException | Error e) {
      parameters.close();
      throw e;
    }
  }

  /** Reads this rank's share of the weights. */
  void load(WeightSource weights) {
    optimizer.load(AdamW.Part.WEIGHT, weights);
  }

  /**
   * Runs forward and backward on this data group's rows, a batch at a time, and sums over ranks.
   */
  Outcome computeGradients(List<PackedRow> rows, ShardedTransformer.Observer observer) {
    parameters.clearGradients();
    double loss = 0;
    long labels = 0;
    for (int first = 0; first < rows.size(); first += setup.batch()) {
      MicroBatch batch = batchOf(rows, first);
      try (var _ = groups.world().span("forward and backward")) {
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

  /** Runs forward on the first batch of this data group's rows. The outcome's norm is 0. */
  Outcome evaluate(List<PackedRow> rows, ShardedTransformer.Observer observer) {
    MicroBatch batch = batchOf(rows, 0);
    return outcome(model.loss(batch, observer), batch.labelCount(), 0);
  }

  private MicroBatch batchOf(List<PackedRow> rows, int first) {
    return new MicroBatch(rows.subList(first, first + setup.batch()), setup.layout(), setup.rank());
  }

  private Outcome outcome(double loss, long labels, double squares) {
    RankValues all = RankValues.gather(groups.world(), loss, (double) labels, squares);
    double divisor = Math.max(1, all.sum(1));
    return new Outcome(all.sum(0) / divisor, Math.sqrt(all.sum(2)) / divisor, (long) all.sum(1));
  }

  /** Clips the gradients that gave this outcome, and takes the step of this number, from 1. */
  void update(long step, Outcome outcome) {
    double clip = recipe.optimizer().clip();
    double clipped = clip > 0 ? Math.min(1, clip / (outcome.norm() + 1e-6)) : 1;
    double scale = clipped / (double) Math.max(1, outcome.labels());
    try (var _ = groups.world().span("optimizer")) {
      optimizer.step(step, recipe.rateAt(step), scale, recipe.optimizer());
    }
  }

  TrainingMesh groups() {
    return groups;
  }

  List<ParameterGroup> units() {
    return units;
  }

  List<ShardedLayer> layers() {
    return parameters.layers();
  }

  AdamW optimizer() {
    return optimizer;
  }

  @Override
  public void close() {
    model.close();
    parameters.close();
  }
}
