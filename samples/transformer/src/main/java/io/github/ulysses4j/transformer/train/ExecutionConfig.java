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
 * How a run is spread over ranks and fitted into their memory. It changes results by rounding only,
 * so a resumed run may differ in all of it.
 *
 * @param dataParallel the groups that take different rows; the ranks of each share a sequence
 * @param zero the ZeRO stage, over all ranks
 * @param attention makes a group's attention
 * @param offload opens the storage of saved activations and optimizer state, if not the device's
 *     own
 */
public record ExecutionConfig(
    int dataParallel,
    int zero,
    Function<Communicator, SequenceParallelAttention> attention,
    OptionalInt tile,
    boolean recompute,
    Optional<Function<Device, OffloadStore>> offload,
    boolean deterministic) {

  /** Returns this with another scheme. */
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

  /** Returns a run on this many ranks, as the planner takes it. */
  public TrainingJob training(ModelConfig config, TrainingRecipe recipe, int ranks) {
    var mesh = new TrainingJob.Mesh(ranks, dataParallel, recipe.batch(), recipe.accumulate());
    return new TrainingJob(
        config, recipe.seq(), mesh, passOptions(recipe.dtype()), zero, offload.isPresent());
  }

  PassOptions passOptions(DType dtype) {
    return new PassOptions(dtype, tile, recompute || offload.isPresent(), deterministic);
  }
}
