package io.github.ulysses4j.cli.train;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.train.ExecutionConfig;
import java.nio.file.Path;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code train} that spread a run over its ranks, and fit it into their memory. */
public final class ExecutionOptions {
  public static final String HOST = "host";

  @Option(
      names = "--data-parallel",
      order = 20,
      paramLabel = "D",
      converter = Converters.SmallCount.class,
      description = "Groups of ranks that take different rows (default: 1).")
  private int dataParallel = 1;

  @Option(
      names = "--zero",
      order = 21,
      paramLabel = "STAGE",
      description =
          "Divide the optimizer (1), gradients too (2), weights too (3, default) or nothing (0).")
  private int zero = 3;

  @Option(
      names = "--recompute",
      order = 22,
      description = "Keep only each layer's input and attention output for the backward pass.")
  private boolean recompute;

  @Option(
      names = "--offload",
      order = 23,
      arity = "0..1",
      fallbackValue = HOST,
      paramLabel = "host|DIR",
      description =
          "Recompute, and keep those and the optimizer in host memory or in files under DIR.")
  private @Nullable Path offload;

  @Option(
      names = "--tile",
      order = 24,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Tokens that the MLP and the loss take at a time (default: up to 8K).")
  private @Nullable Integer tile;

  @Option(
      names = "--deterministic",
      order = 25,
      description = "Give the same bits on every run on a GPU too, which is slower.")
  private boolean deterministic;

  public ExecutionConfig execution(CommonOptions common, int ranks) {
    checkStage(zero);
    BadInputException.require(
        ranks % dataParallel == 0,
        "--data-parallel is %d, but it must divide the %s. Change one of them.",
        dataParallel,
        Text.count(ranks, "rank"));
    Scheme scheme = common.scheme(ranks / dataParallel);
    return new ExecutionConfig(
        dataParallel,
        zero,
        group -> SequenceParallelAttention.of(scheme, group),
        tile == null ? OptionalInt.empty() : OptionalInt.of(tile),
        recompute,
        Optional.ofNullable(offload).map(ExecutionOptions::storageAt),
        deterministic);
  }

  public static void checkStage(int zero) {
    BadInputException.require(
        zero >= 0 && zero <= 3,
        "--zero is %d, but the stages are 0, 1, 2 and 3. Give one of them.",
        zero);
  }

  public static Function<Device, OffloadStore> storageAt(Path place) {
    return place.toString().equals(HOST)
        ? OffloadStore::inHostMemory
        : _ -> OffloadStore.inFiles(place);
  }
}
