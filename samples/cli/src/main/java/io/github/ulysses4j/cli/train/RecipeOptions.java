package io.github.ulysses4j.cli.train;

import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Converters.Betas;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.checkpoint.CheckpointState;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/**
 * The options of {@code train} that a checkpoint stores. On resuming, a given option overrides the
 * stored value.
 */
final class RecipeOptions {
  /**
   * Every rank holds a step's ids, targets and positions in Java arrays, which limits their size.
   */
  private static final long MAX_TOKENS = 1 << 30;

  enum Schedule {
    CONSTANT,
    COSINE
  }

  @Option(
      names = "--data",
      arity = "1..*",
      paramLabel = "FILE",
      description =
          "Text, JSON Lines with text or input_ids, or a task of eval such as task:needle"
              + " (default: a built-in text).")
  private @Nullable List<Path> data;

  @Option(names = "--shuffle", description = "Take the documents in a random order, by --seed.")
  private @Nullable Boolean shuffle;

  @Option(names = "--seq", paramLabel = "N", description = "Tokens in a row (default: 1K).")
  private @Nullable Integer seq;

  @Option(
      names = "--batch",
      paramLabel = "B",
      description = "Rows in a micro-batch of each data group (default: 1).")
  private @Nullable Integer batch;

  @Option(
      names = "--accumulate",
      paramLabel = "A",
      description = "Micro-batches in a step (default: 1).")
  private @Nullable Integer accumulate;

  @Option(
      names = "--steps",
      paramLabel = "N",
      converter = Converters.CountOrZero.class,
      description = "The last step, counting those before a --resume (default: 300).")
  private @Nullable Long steps;

  @Option(
      names = "--dtype",
      paramLabel = "TYPE",
      converter = Converters.ModelDType.class,
      description = "f32, or bf16 with f32 master weights (default: bf16 on a GPU, else f32).")
  private @Nullable DType dtype;

  @Option(
      names = "--lr",
      paramLabel = "X",
      description =
          "AdamW's learning rate (default: 1e-5 for trained weights, 1e-3 for random ones).")
  private @Nullable Double lr;

  @Option(names = "--betas", paramLabel = "A,B", description = "AdamW's betas (default: 0.9,0.95).")
  private @Nullable Betas betas;

  @Option(names = "--eps", paramLabel = "X", description = "AdamW's epsilon (default: 1e-8).")
  private @Nullable Double eps;

  @Option(
      names = "--weight-decay",
      paramLabel = "X",
      description = "AdamW's weight decay, on matrices only (default: 0.1).")
  private @Nullable Double weightDecay;

  @Option(
      names = "--clip",
      paramLabel = "X",
      description = "The largest norm of the whole gradient; 0 is no limit (default: 1).")
  private @Nullable Double clip;

  @Option(
      names = "--warmup",
      paramLabel = "N",
      converter = Converters.CountOrZero.class,
      description = "Steps over which the rate rises to --lr (default: 0).")
  private @Nullable Long warmup;

  @Option(
      names = "--schedule",
      paramLabel = "NAME",
      description = "After the warm-up: constant (default), or cosine, down to 0 at --steps.")
  private @Nullable Schedule schedule;

  /**
   * Returns the recipe of a new or a resumed run, and refuses invalid values.
   *
   * @param fresh the defaults of a new run
   * @param seed the value of {@code --seed}, if given
   */
  TrainingRecipe recipe(
      Optional<CheckpointState> resumed,
      TrainingRecipe fresh,
      int dataParallel,
      @Nullable Long seed) {
    TrainingRecipe base = resumed.map(CheckpointState::recipe).orElse(fresh);
    var recipe =
        new TrainingRecipe(
            or(data, base.data()),
            or(shuffle, base.shuffle()),
            or(seed, base.seed()),
            or(seq, base.seq()),
            or(batch, base.batch()),
            or(accumulate, base.accumulate()),
            or(steps, base.steps()),
            or(dtype, base.dtype()),
            optimizer(base.optimizer()));
    Refusal.require(
        recipe.seq() > 1, "--seq is 1, but a token predicts the next of its row. Give 2 or more.");
    Refusal.require(
        (double) recipe.seq() * recipe.batch() * recipe.accumulate() <= MAX_TOKENS,
        "--seq, --batch and --accumulate are %d, %d and %d, but their product may be at most 1G."
            + " Lower one, or raise --data-parallel in its place.",
        recipe.seq(),
        recipe.batch(),
        recipe.accumulate());
    if (resumed.isEmpty()) {
      return recipe;
    }
    Refusal.require(
        recipe.shuffle() == base.shuffle() && (!base.shuffle() || recipe.seed() == base.seed()),
        "--shuffle or --seed differs from the checkpoint's, so its place in the data is lost."
            + " Leave them out, or pass the folder as --model to start a new run.");
    boolean chosen = batch != null || accumulate != null;
    return chosen ? recipe : recipe.regrouped(resumed.get().dataParallel(), dataParallel);
  }

  private TrainingRecipe.Optimizer optimizer(TrainingRecipe.Optimizer base) {
    Betas pair = or(betas, new Betas(base.beta1(), base.beta2()));
    double epsilon = atLeastZero("--eps", or(eps, base.eps()));
    Refusal.require(
        (float) epsilon > 0,
        "--eps is %s, but it must be above 0 in f32. Give one such as 1e-8.",
        epsilon);
    return new TrainingRecipe.Optimizer(
        atLeastZero("--lr", or(lr, base.lr())),
        pair.first(),
        pair.second(),
        epsilon,
        atLeastZero("--weight-decay", or(weightDecay, base.weightDecay())),
        atLeastZero("--clip", or(clip, base.clip())),
        or(warmup, base.warmup()),
        schedule == null ? base.cosine() : schedule == Schedule.COSINE);
  }

  private static double atLeastZero(String option, double value) {
    Refusal.require(
        value >= 0 && Double.isFinite(value),
        "%s is %s, but it must be finite and not negative. Leave it out for the default.",
        option,
        value);
    return value;
  }

  private static <T> T or(@Nullable T given, T otherwise) {
    return given != null ? given : otherwise;
  }
}
