package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.PassOptions;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;

/**
 * How a run is divided among ranks and fitted into their memory. These settings change results only
 * by rounding, so a resumed run may change any of them.
 *
 * @param dataParallel the number of data groups; the ranks of a group share each of its rows
 * @param zero the ZeRO stage, which shards over all ranks
 * @param attention makes the attention of a sequence-parallel group
 * @param offload opens the store for saved activations and optimizer state, if they are offloaded
 */
public record ExecutionConfig(
    int dataParallel,
    int zero,
    Function<Communicator, SequenceParallelAttention> attention,
    OptionalInt tile,
    boolean recompute,
    Optional<Function<Device, OffloadStore>> offload,
    boolean deterministic) {

  public ExecutionConfig withScheme(Scheme other) {
    return new ExecutionConfig(
        dataParallel,
        zero,
        group -> SequenceParallelAttention.of(other, group),
        tile,
        recompute,
        offload,
        deterministic);
  }

  /** Describes a run on this many ranks for the planner. */
  public TrainingJob training(ModelConfig config, TrainingRecipe recipe, int ranks) {
    var mesh = new TrainingJob.Mesh(ranks, dataParallel, recipe.batch(), recipe.accumulate());
    return new TrainingJob(
        config, recipe.seq(), mesh, passOptions(recipe.dtype()), zero, offload.isPresent());
  }

  PassOptions passOptions(DType dtype) {
    return new PassOptions(dtype, tile, recompute || offload.isPresent(), deterministic);
  }
}
