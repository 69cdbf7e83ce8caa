package io.github.ulysses4j.cli.train;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.PassOptions;
import io.github.ulysses4j.transformer.train.ExecutionConfig;
import java.nio.file.Path;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code train}, {@code compare} and {@code plan} that reduce a step's memory. */
public final class MemoryOptions {
  public static final String HOST = "host";

  @Option(
      names = "--zero",
      converter = Converters.AnyInt.class,
      paramLabel = "STAGE",
      description =
          "ZeRO shards the optimizer state (1), gradients too (2), weights too (3, default) or nothing (0).")
  private int zero = 3;

  @Option(
      names = "--recompute",
      description = "Keep only each layer's input and attention output for the backward pass.")
  private boolean recompute;

  @Option(
      names = "--offload",
      arity = "0..1",
      fallbackValue = HOST,
      paramLabel = "host|DIR",
      description =
          "Recompute, and move the kept activations and the optimizer state to host memory or to files under DIR.")
  public @Nullable Path offload;

  @Option(
      names = "--tile",
      paramLabel = "N",
      description = "Tokens that the MLP and the loss take at a time (default: up to 8K).")
  private @Nullable Integer tile;

  /** Returns the ZeRO stage, or refuses a number that is no stage. */
  public int zeroStage() {
    Refusal.require(
        zero >= 0 && zero <= 3,
        "--zero is %d, but the stages are 0, 1, 2 and 3. Give one of them.",
        zero);
    return zero;
  }

  public PassOptions passOptions(DType dtype) {
    return new PassOptions(dtype, tile(), recompute || offload != null, false);
  }

  public ExecutionConfig execution(int dataParallel, Scheme scheme, boolean deterministic) {
    return new ExecutionConfig(
        dataParallel,
        zeroStage(),
        group -> SequenceParallelAttention.of(scheme, group),
        tile(),
        recompute,
        Optional.ofNullable(offload).map(MemoryOptions::storageAt),
        deterministic);
  }

  private OptionalInt tile() {
    return tile == null ? OptionalInt.empty() : OptionalInt.of(tile);
  }

  public static Function<Device, OffloadStore> storageAt(Path place) {
    return place.toString().equals(HOST)
        ? OffloadStore::inHostMemory
        : _ -> OffloadStore.inFiles(place);
  }
}
