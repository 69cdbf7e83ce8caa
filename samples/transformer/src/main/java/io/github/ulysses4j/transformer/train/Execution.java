package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.model.Storage;
import io.github.ulysses4j.transformer.model.Technique;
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
 * @param offload opens the storage of checkpoints and optimizer state, if not the device's own
 */
public record Execution(
    int dataParallel,
    int zero,
    Function<Communicator, SequenceParallelAttention> attention,
    OptionalInt tile,
    boolean recompute,
    Optional<Function<Device, Storage>> offload,
    boolean deterministic) {

  Technique technique(DType dtype) {
    return new Technique(dtype, tile, recompute || offload.isPresent(), deterministic);
  }
}
