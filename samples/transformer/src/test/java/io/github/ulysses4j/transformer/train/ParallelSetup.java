package io.github.ulysses4j.transformer.train;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.checkpoint.StartingPoint;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.ModelContext;
import io.github.ulysses4j.transformer.model.OffloadStore;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.BiFunction;

/** One combination of mesh, ZeRO stage, strategy and memory options. Tile 0 is the default. */
public record ParallelSetup(
    int ranks, int dataParallel, int zero, Strategy strategy, int tile, Saving saving) {
  public enum Saving {
    NONE,
    RECOMPUTE,
    OFFLOAD
  }

  public static final ParallelSetup ALONE = of(1, 1, 0);

  public static ParallelSetup of(int ranks, int dataParallel, int zero) {
    return new ParallelSetup(ranks, dataParallel, zero, Strategy.ULYSSES, 0, Saving.NONE);
  }

  public Scheme scheme() {
    boolean square = strategy == Strategy.USP && ranks / dataParallel == 4;
    return square ? Scheme.of(strategy).withRingSize(2) : Scheme.of(strategy);
  }

  public ExecutionConfig execution() {
    return new ExecutionConfig(
        dataParallel,
        zero,
        group -> SequenceParallelAttention.of(scheme(), group),
        tile == 0 ? OptionalInt.empty() : OptionalInt.of(tile),
        saving == Saving.RECOMPUTE,
        saving == Saving.OFFLOAD ? Optional.of(OffloadStore::inHostMemory) : Optional.empty(),
        false);
  }

  /** Returns the recipe of the reference results. */
  static TrainingRecipe recipe(int seq, int batch, int accumulate, DType dtype) {
    var optimizer = new TrainingRecipe.Optimizer(3e-3, 0.9, 0.95, 1e-8, 0.1, 1, 0, false);
    return new TrainingRecipe(List.of(), false, 0, seq, batch, accumulate, 8, dtype, optimizer);
  }

  /** Runs the body on this rank's trainer, and checks that it leaves no memory in use. */
  <T> T train(
      Communicator world,
      ModelFolder model,
      TrainingRecipe recipe,
      BiFunction<Trainer, ModelContext, T> body) {
    ExecutionConfig execution = execution();
    T result;
    try (var mesh = TrainingMesh.of(world, dataParallel);
        var storage = execution.offload().orElse(OffloadStore::on).apply(world.device())) {
      ModelContext context = mesh.context(model.config(), recipe, execution);
      try (var trainer = new Trainer(mesh, context, recipe, zero, storage)) {
        new StartingPoint(model, Optional.empty(), Optional.empty()).load(trainer, 0);
        result = body.apply(trainer, context);
        world.synchronize();
      }
    }
    assertThat(world.device().memory().liveBytes()).as("bytes left in use").isZero();
    return result;
  }
}
