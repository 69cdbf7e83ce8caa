package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.model.ColdStorage;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.Technique;
import io.github.ulysses4j.transformer.plan.Training;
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
public record Execution(
    int dataParallel,
    int zero,
    Function<Communicator, SequenceParallelAttention> attention,
    OptionalInt tile,
    boolean recompute,
    Optional<Function<Device, ColdStorage>> offload,
    boolean deterministic) {

  /** Returns this with another scheme. */
  public Execution withScheme(Scheme other) {
    return new Execution(
        dataParallel,
        zero,
        group -> SequenceParallelAttention.of(other, group),
        tile,
        recompute,
        offload,
        deterministic);
  }

  /** Returns a run on this many ranks, as the planner takes it. */
  public Training training(ModelConfig config, Recipe recipe, int ranks) {
    var mesh = new Training.Mesh(ranks, dataParallel, recipe.batch(), recipe.accumulate());
    return new Training(
        config, recipe.seq(), mesh, technique(recipe.dtype()), zero, offload.isPresent());
  }

  Technique technique(DType dtype) {
    return new Technique(dtype, tile, recompute || offload.isPresent(), deterministic);
  }
}
