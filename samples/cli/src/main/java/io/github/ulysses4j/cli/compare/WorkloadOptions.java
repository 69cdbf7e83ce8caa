package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.cli.attend.MaskOptions;
import io.github.ulysses4j.cli.attend.ShapeOptions;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.train.MemoryOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.Refusal;
import java.nio.file.Path;
import java.util.List;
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

  /**
   * Every rank holds a step's ids, targets and positions in Java arrays, which limits their size.
   */
  private static final long MAX_TOKENS = 1 << 30;

  @Option(
      names = "--model",
      paramLabel = "PATH",
      description = "Time a training step of this Hugging Face folder or config.json.")
  private @Nullable Path model;

  @Mixin private MemoryOptions memoryOptions;

  @Option(
      names = "--deterministic",
      description = "Give the same bits on every run on a GPU too, which is slower.")
  private boolean deterministic;

  @Mixin private ShapeOptions shapeOptions;
  @Mixin private MaskOptions maskOptions;

  @Nullable Path model() {
    return model;
  }

  /**
   * Returns the workload, and refuses options that do not suit it.
   *
   * @param isGiven tells whether an option is on the command line
   */
  SweepWorkload workload(
      CommonOptions common, Deployment deployment, List<Long> lengths, Predicate<String> isGiven) {
    if (model == null) {
      refuseAny(TRAINING_ONLY, isGiven, "%s is about training. Add --model, or leave it out.");
      AttentionOptions mask = maskOptions.mask(true);
      return new AttentionSweepWorkload(
          shapeOptions.shape(deployment),
          deterministic ? mask.withDeterministicBackward() : mask,
          common.seed());
    }
    refuseAny(
        ATTENTION_ONLY,
        isGiven,
        "%s cannot go with --model, whose config sets the heads and the mask."
            + " Leave out one or the other.");
    AttentionShape shape = shapeOptions.shape(deployment);
    checkTraining(shape, lengths);
    return TrainingSweepWorkload.open(
        model,
        shape.dtype(),
        (int) shape.batch(),
        memoryOptions.execution(1, SweepVariant.OFF.scheme(), deterministic),
        common.seed());
  }

  private static void refuseAny(List<String> options, Predicate<String> isGiven, String message) {
    options.forEach(option -> Refusal.require(!isGiven.test(option), message, option));
  }

  private static void checkTraining(AttentionShape shape, List<Long> lengths) {
    Refusal.require(
        shape.dtype() != DType.F16, "--dtype is f16, but a model trains in f32 or bf16. Give one.");
    Refusal.require(
        lengths.getFirst() > 1,
        "--lengths has 1, but a token predicts the next of its row. Give 2 or more.");
    Refusal.require(
        (double) lengths.getLast() * (double) shape.batch() <= MAX_TOKENS,
        "--lengths has %d and --batch is %d, but their product may be at most 1G. Lower one.",
        lengths.getLast(),
        shape.batch());
  }
}
