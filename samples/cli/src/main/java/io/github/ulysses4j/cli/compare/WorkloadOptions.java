package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.cli.attend.ShapeOptions;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.train.ExecutionOptions;
import io.github.ulysses4j.memory.DType;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** The options of {@code compare} that say what a step is. */
final class WorkloadOptions {
  private static final List<String> ATTENTION_ONLY =
      List.of("--heads", "--kv-heads", "--dim", "--causal", "--window");
  private static final List<String> TRAINING_ONLY =
      List.of("--zero", "--recompute", "--offload", "--tile");

  /** A row's ids, targets and positions are arrays, on every rank. */
  private static final long MAX_TOKENS = 1 << 30;

  @Option(
      names = "--model",
      order = 1,
      paramLabel = "PATH",
      description = "Time a training step of this Hugging Face folder or config.json.")
  private @Nullable Path model;

  @Option(
      names = "--causal",
      order = 60,
      negatable = true,
      description = "Hide later keys (default: yes, unless there is a --window).")
  private @Nullable Boolean causal;

  @Option(
      names = "--window",
      order = 61,
      paramLabel = "L,R",
      converter = Converters.Sides.class,
      description = "See only L keys back and R ahead; -1 is unbounded.")
  private Converters.@Nullable Window window;

  @Mixin private ShapeOptions shapeOptions;
  @Mixin private ExecutionOptions executionOptions;

  @Nullable Path model() {
    return model;
  }

  /**
   * Returns the workload, and refuses options that do not suit it.
   *
   * @param isGiven tells whether an option is on the command line
   */
  SweepWorkload workload(
      CommonOptions common, boolean onGpu, List<Long> lengths, Predicate<String> isGiven) {
    if (model == null) {
      refuseAny(TRAINING_ONLY, isGiven, "%s is about training. Add --model, or leave it out.");
      return new AttentionSweepWorkload(
          shapeOptions.shape(onGpu), mask(isGiven.test("--deterministic")), common.seed());
    }
    refuseAny(
        ATTENTION_ONLY,
        isGiven,
        "%s cannot go with --model, whose config sets the heads and the mask."
            + " Leave out one or the other.");
    AttentionShape shape = shapeOptions.shape(onGpu);
    checkTraining(shape, lengths);
    return TrainingSweepWorkload.open(
        model,
        shape.dtype(),
        (int) shape.batch(),
        executionOptions.execution(common, 1),
        common.seed());
  }

  private static void refuseAny(List<String> options, Predicate<String> isGiven, String message) {
    options.forEach(option -> BadInputException.require(!isGiven.test(option), message, option));
  }

  private static void checkTraining(AttentionShape shape, List<Long> lengths) {
    BadInputException.require(
        shape.dtype() != DType.F16, "--dtype is f16, but a model trains in f32 or bf16. Give one.");
    BadInputException.require(
        lengths.getFirst() > 1,
        "--lengths has 1, but a token predicts the next of its row. Give 2 or more.");
    BadInputException.require(
        (double) lengths.getLast() * (double) shape.batch() <= MAX_TOKENS,
        "--lengths has %d and --batch is %d, but their product may be at most 1G. Lower one.",
        lengths.getLast(),
        shape.batch());
  }

  private AttentionOptions mask(boolean deterministic) {
    AttentionOptions options =
        Objects.requireNonNullElse(causal, window == null)
            ? AttentionOptions.causal()
            : AttentionOptions.full();
    if (window != null) {
      options = options.withWindow(window.left(), window.right());
    }
    return deterministic ? options.withDeterministicBackward() : options;
  }
}
